//! The list of agents, and one agent's page with its keys.

use askama::Template;
use axum::response::Response;
use notahuman_challenges::registration;
use notahuman_common::Result;
use notahuman_events::feed::Filter;
use notahuman_organizations::{Access, Editor};
use notahuman_protocol::{challenge::Challenge, id::AgentId, parse_field};
use notahuman_registry::{
    AgentStatus, KeyStatus,
    agents::{self, Agent, AgentChanges, NewAgent, Transition},
    keys::{self, Key, NewKey},
    registration_tokens::{self, RegistrationToken},
};

use super::{
    Flash, Id, Member, Page, Visit,
    events::Feed,
    form::Form,
    identity::agent::{self as identity, Identity},
    managed, transfer, view,
};

#[derive(Template)]
#[template(path = "agents.html")]
struct List<'a> {
    v: &'a Visit,
    agents: Vec<Agent>,
    /// Those that have an active key, or a trust.
    with_key: Vec<AgentId>,
}

#[derive(Template)]
#[template(path = "agent.html")]
struct Details<'a> {
    v: &'a Visit,
    agent: Agent,
    keys: Vec<Key>,
    managed_by: Option<String>,
    identity: Identity,
    feed: Feed,
}

impl Details<'_> {
    fn has_key(&self) -> bool {
        !self.identity.trusts.is_empty() || self.keys.iter().any(|key| key.status == KeyStatus::Active)
    }
}

pub async fn list(Member(v, access): Member) -> Page {
    let agents = agents::list(&v.state.registry, access.organization).await?;
    let with_key = keys::holders(&v.state.registry, &agents).await?;
    v.render(&List { v: &v, agents, with_key })
}

pub async fn create(member: Member<Editor>) -> Page {
    let Member(v, access) = &member;
    let created = async {
        let form = &v.form;
        let new = NewAgent::parse(form.get("name"), Some(form.get("description")), Some(form.get("website")))?;
        registration_tokens::issue_for_new_agent(&v.state.registry, access, new)
            .await
            .map(|token| show_command(v, token))
    };
    match created.await {
        Ok(response) => Ok(response),
        Err(problem) => list(member.refused(problem)).await,
    }
}

pub async fn show(Member(v, access): Member, Id(id): Id<AgentId>) -> Page {
    let agent = agents::find(&v.state.registry, access.organization, &id).await?.at(&v.state.issuer);
    let keys = keys::list_permanent(&v.state.registry, &agent).await?;
    let identity = Identity::of(&v, &access, &agent).await?;
    let managed_by = notahuman_registry::managed::resource(&v.state.registry, id.as_str()).await?;
    let feed = Feed::latest(&v, access.organization, Filter { agent_id: Some(id.into()), ..Filter::default() }).await?;
    v.render(&Details { v: &v, agent, keys, managed_by, identity, feed })
}

pub async fn act(member: Member<Editor>, Id(id): Id<AgentId>) -> Page {
    let Member(v, access) = &member;
    match perform(v, access, &id).await {
        Ok(response) => Ok(response),
        Err(problem) => show(member.refused(problem), Id(id)).await,
    }
}

async fn perform(v: &Visit, access: &Access<Editor>, id: &AgentId) -> Result<Response> {
    let (registry, challenges, form) = (&v.state.registry, &v.state.challenges, &v.form);
    let transition =
        |to, notice| async move { agents::transition(registry, access, id, to).await.map(|_| v.done(notice)) };
    let to_sign = |challenge: Challenge| v.go(v.here(), Flash::KeyChallenge(challenge.challenge_url));
    let agent = agents::find(registry, access.organization, id).await?;
    match form.get("do") {
        "save" => {
            managed::refuse_change(registry, id.as_str()).await?;
            agents::update(registry, access, id, edits(form, &agent)?).await.map(|_| v.done("The agent is saved."))
        }
        "release" => managed::release(v, access, id.as_str()).await,
        "disable" => transition(Transition::Disable, "The agent is disabled.").await,
        "enable" => transition(Transition::Enable, "The agent is enabled.").await,
        "revoke" => transition(Transition::Revoke, "The agent is revoked.").await,
        "delete" => {
            agents::delete(registry, access, id).await?;
            Ok(v.go("/agents", Flash::Notice("The agent is deleted.".into())))
        }
        "transfer" => transfer::agent(v, access, id).await,
        "invite" => registration_tokens::issue(registry, access, id).await.map(|token| show_command(v, token)),
        "void" => Ok(v.done(&match registration_tokens::void(registry, access, id).await? {
            0 => "It had no unused register command.".to_owned(),
            1 => "Its unused register command no longer works.".to_owned(),
            count => format!("Its {count} unused register commands no longer work."),
        })),
        "add-key" => {
            let new = NewKey::parse(form.get("public_key"), form.get("label"))?;
            let uploaded = keys::upload(registry, access, id, new).await?;
            registration::begin(challenges, uploaded).await.map(|upload| to_sign(upload.challenge))
        }
        "renew-challenge" => registration::renew(challenges, access, id, &form.parse("key_id")?).await.map(to_sign),
        "revoke-key" => {
            keys::revoke(registry, access, id, &form.parse("key_id")?).await.map(|_| v.done("The key is revoked."))
        }
        _ => identity::perform(v, access, &agent).await,
    }
}

/// To the agent's page, with a fresh `register` command.
fn show_command(v: &Visit, token: RegistrationToken) -> Response {
    v.go(&format!("/agents/{}", token.agent_id), Flash::RegistrationToken(token.registration_token))
}

fn edits(form: &Form, agent: &Agent) -> Result<AgentChanges> {
    let name = form.edited("name", &agent.name)?;
    let description = form.edited("description", agent.description.as_deref().unwrap_or_default())?;
    let website = form.edited("website", agent.website.as_deref().unwrap_or_default())?;
    Ok(AgentChanges {
        name: name.map(|text| parse_field("name", text)).transpose()?,
        description: description.map(|text| parse_field("description", text)).transpose()?.map(Some),
        website: website.map(|text| parse_field("website", text)).transpose()?.map(Some),
        ..AgentChanges::default()
    })
}
