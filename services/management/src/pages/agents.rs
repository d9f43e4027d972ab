//! The list of agents, and one agent's page with its keys.

use askama::Template;
use axum::response::Response;
use notahuman_common::{
    Result,
    accounts::User,
    feed::Filter,
    registry::{AgentStatus, KeyStatus},
};
use notahuman_protocol::{challenge::Challenge, id::AgentId};
use serde_json::{Value, json};

use super::{
    Flash, Id, Member, Page, Visit,
    events::Feed,
    form::{Form, input},
    view,
};
use crate::{
    agents::{self, Agent, Transition},
    keys::{self, Key},
};

#[derive(Template)]
#[template(path = "agents.html")]
struct List<'a> {
    v: &'a Visit,
    agents: Vec<Agent>,
}

#[derive(Template)]
#[template(path = "agent.html")]
struct Details<'a> {
    v: &'a Visit,
    agent: Agent,
    keys: Vec<Key>,
    feed: Feed,
}

pub async fn list(Member(v, user): Member) -> Page {
    v.render(&List { v: &v, agents: agents::list(&v.core, &user).await? })
}

pub async fn create(Member(v, user): Member) -> Page {
    let created = async {
        let agent = agents::create(&v.core, &user, input(fields(&v.form))?).await?;
        invite(&v, &user, &agent.id).await
    };
    match created.await {
        Ok(response) => Ok(response),
        Err(problem) => list(Member(v.refused(problem), user)).await,
    }
}

pub async fn show(Member(v, user): Member, Id(id): Id<AgentId>) -> Page {
    let agent = agents::find(&v.core.db, &user, &id).await?;
    let keys = keys::list(&v.core.db, &agent).await?;
    let feed = Feed::latest(&v, &user, Filter { agent_id: Some(id.into()), ..Filter::default() }).await?;
    v.render(&Details { v: &v, agent, keys, feed })
}

pub async fn act(Member(v, user): Member, Id(id): Id<AgentId>) -> Page {
    match perform(&v, &user, &id).await {
        Ok(response) => Ok(response),
        Err(problem) => show(Member(v.refused(problem), user), Id(id)).await,
    }
}

async fn perform(v: &Visit, user: &User, id: &AgentId) -> Result<Response> {
    let (core, form) = (&v.core, &v.form);
    let transition = |to, notice| async move { agents::transition(core, user, id, to).await.map(|_| v.done(notice)) };
    let to_sign = |challenge: Challenge| v.go(v.here(), Flash::KeyChallenge(challenge.challenge_url));
    match form.get("do") {
        "save" => agents::update(core, user, id, input(fields(form))?).await.map(|_| v.done("The agent is saved.")),
        "disable" => transition(Transition::Disable, "The agent is disabled.").await,
        "enable" => transition(Transition::Enable, "The agent is enabled.").await,
        "revoke" => transition(Transition::Revoke, "The agent is revoked.").await,
        "delete" => {
            agents::delete(core, user, id).await?;
            Ok(v.go("/agents", Flash::Notice("The agent is deleted.".into())))
        }
        "invite" => invite(v, user, id).await,
        "add-key" => {
            let key = json!({ "public_key": form.get("public_key"), "label": form.get("label") });
            keys::upload(core, user, id, input(key)?).await.map(|upload| to_sign(upload.challenge))
        }
        "renew-challenge" => keys::renew_challenge(core, user, id, &form.parse("key_id")?).await.map(to_sign),
        "revoke-key" => {
            keys::revoke(core, user, id, &form.parse("key_id")?).await.map(|_| v.done("The key is revoked."))
        }
        _ => Err(Form::unknown_action()),
    }
}

/// To the agent's page, with a fresh `register` command.
async fn invite(v: &Visit, user: &User, id: &AgentId) -> Result<Response> {
    let token = keys::issue_token(&v.core, user, id).await?.registration_token;
    Ok(v.go(&format!("/agents/{id}"), Flash::RegistrationToken(token)))
}

fn fields(form: &Form) -> Value {
    json!({ "name": form.get("name"), "description": form.get("description"), "website": form.get("website") })
}
