//! An agent's domain, publication and trusts, on its page.

use std::collections::BTreeMap;

use axum::response::Response;
use notahuman_common::Result;
use notahuman_organizations::{Access, Editor, Owner};
use notahuman_protocol::{Code, domain::Domain, parse_field};
use notahuman_registry::{
    DomainStatus,
    agents::{self, Agent, AgentChanges},
    domains,
    trusts::{self, KeySet, NewTrust, Trust},
};
use serde_json::Value;

use crate::pages::{Visit, form::Form, managed};

pub struct Identity {
    /// The organisation's proven ones.
    pub domains: Vec<Domain>,
    pub trusts: Vec<Trust>,
    pub is_owner: bool,
}

impl Identity {
    pub async fn of(v: &Visit, access: &Access, agent: &Agent) -> Result<Self> {
        let claims = domains::list(&v.state.registry, access.organization).await?;
        let proven = claims.into_iter().filter(|claim| claim.status == DomainStatus::Proven);
        let trusts = trusts::list(&v.state.registry, agent).await?;
        Ok(Self { domains: proven.map(|claim| claim.domain).collect(), trusts, is_owner: access.is_owner() })
    }

    /// What a refused form had as its keys, unless they may be private.
    pub fn typed_keys(&self, form: &Form) -> String {
        let typed = form.typed("jwks", "");
        let is_public = serde_json::from_str(&typed).is_ok_and(|set| KeySet::parse(&set).is_ok());
        if is_public { typed } else { String::new() }
    }
}

pub async fn perform(v: &Visit, access: &Access<Editor>, agent: &Agent) -> Result<Response> {
    let (registry, form, id) = (&v.state.registry, &v.form, &agent.id);
    let update = async |changes, notice| {
        managed::refuse_change(registry, id.as_str()).await?;
        agents::update(registry, access, id, changes).await.map(|_| v.done(notice))
    };
    let published = |published| AgentChanges { published: Some(published), ..AgentChanges::default() };
    match form.get("do") {
        "publish" => update(published(true), "The agent is published.").await,
        "unpublish" => update(published(false), "The agent is no longer published.").await,
        "set-domain" => {
            let chosen = Some(form.get("domain")).filter(|text| !text.is_empty());
            let domain = Some(chosen.map(|text| parse_field("domain", text)).transpose()?);
            update(AgentChanges { domain, ..AgentChanges::default() }, "The agent's domain is saved.").await
        }
        "add-trust" => {
            let (owner, new) = (access.require::<Owner>()?, v.state.lookups.discovery.check(new_trust(form)?)?);
            trusts::create(registry, &owner, id, new).await.map(|_| v.done("The trust is added."))
        }
        "delete-trust" => {
            let (owner, trust_id) = (access.require::<Owner>()?, form.get("trust_id"));
            if trusts::list(registry, agent).await?.iter().any(|trust| trust.managed && trust.id == trust_id) {
                managed::refuse_change(registry, id.as_str()).await?;
            }
            trusts::delete(registry, &owner, id, trust_id)
                .await
                .map(|()| v.done("The trust is deleted, and its keys are revoked."))
        }
        _ => Err(Form::unknown_action()),
    }
}

fn new_trust(form: &Form) -> Result<NewTrust> {
    let mut claims = BTreeMap::new();
    for line in form.get("claims").lines().filter(|line| !line.trim().is_empty()) {
        let wrong =
            || Code::ValidationFailed.at("claims", "expected one `name=value` on each line, and each name once");
        let (name, value) = line.split_once('=').ok_or_else(wrong)?;
        if claims.insert(name.trim().to_owned(), Value::from(value)).is_some() {
            return Err(wrong().into());
        }
    }
    let jwks = Some(form.get("jwks").trim()).filter(|text| !text.is_empty());
    let jwks = jwks.map(|text| parse_field("jwks", text)).transpose()?;
    Ok(NewTrust { issuer: form.get("issuer").into(), subject: form.get("subject").into(), claims: Some(claims), jwks })
}
