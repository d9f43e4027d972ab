//! The playground. Its script plays the agent and the back end; the server only lends it an agent to be.

use askama::Template;
use axum::{Json, response::IntoResponse};
use notahuman_common::Result;
use notahuman_organizations::{Access, Editor};
use notahuman_registry::{
    AgentStatus, KeyStatus, Registry, SiteStatus,
    agents::{self, NewAgent},
    keys,
    registration_tokens::{self, RegistrationToken},
    sites::{self, NewSite, Site},
};

use super::{Member, Page, Visit, form::Form, progress::PLAYGROUND_AGENT, view};

/// What marks the keys that the playground made.
const LABEL: &str = "playground";
/// The keys of this many other tabs stay, which leaves room among an agent's five for a new one and one of the owner's.
const KEPT_KEYS: usize = 3;

#[derive(Template)]
#[template(path = "playground.html")]
struct Playground<'a> {
    v: &'a Visit,
    sites: &'a [Site],
    site: Option<&'a Site>,
}

pub async fn show(Member(v, access): Member<Editor>) -> Page {
    let mut sites = sites::list(&v.state.registry, access.organization).await?;
    sites.retain(|site| site.status == SiteStatus::Active);
    let site = sites.iter().find(|site| site.id.as_str() == v.form.get("site_id")).or(sites.first());
    v.render(&Playground { v: &v, sites: &sites, site })
}

pub async fn act(Member(v, access): Member<Editor>) -> Page {
    match v.form.get("do") {
        "invite" => Ok(invite(&v.state.registry, &access).await.map(Json).into_response()),
        "add-site" => {
            sites::create(&v.state.registry, &access, NewSite::parse("Playground", &[v.state.issuer.as_str()])?)
                .await?;
            Ok(v.done("A site named Playground is added."))
        }
        _ => Err(Form::unknown_action().into()),
    }
}

/// A registration token for the playground's agent. Its oldest keys are revoked to make room.
async fn invite(registry: &Registry, access: &Access<Editor>) -> Result<RegistrationToken> {
    let mut owned = agents::list(registry, access.organization).await?.into_iter();
    let agent = match owned
        .find(|agent| agent.description.as_deref() == Some(PLAYGROUND_AGENT) && agent.status != AgentStatus::Revoked)
    {
        Some(agent) => agent,
        None => {
            agents::create(registry, access, NewAgent::parse("Playground", Some(PLAYGROUND_AGENT), None)?, None).await?
        }
    };
    let newest_first = keys::list(registry, &agent).await?.into_iter();
    let ours = newest_first.filter(|key| key.status != KeyStatus::Revoked && key.label.as_deref() == Some(LABEL));
    for key in ours.skip(KEPT_KEYS) {
        keys::revoke(registry, access, &agent.id, &key.id).await?;
    }
    registration_tokens::issue(registry, access, &agent.id).await
}
