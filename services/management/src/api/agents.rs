use axum::{Json, http::StatusCode};
use notahuman_common::{
    Result,
    http::{Call, JsonBody, NoBody, Param},
};
use notahuman_events::feed::{Event, Filter};
use notahuman_organizations::{Access, Editor};
use notahuman_protocol::id::AgentId;
use notahuman_registry::{
    Idempotency,
    agents::{self, Agent, AgentChanges, NewAgent, Transition},
    keys::{self, Key},
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Deleted, RECENT, Tagged, tagged};
use crate::state::{Routes, State};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list, create))
        .routes(routes!(read, update, delete))
        .routes(routes!(disable))
        .routes(routes!(enable))
        .routes(routes!(revoke))
}

#[derive(Serialize, ToSchema)]
struct AgentList {
    agents: Vec<Agent>,
}

#[derive(Serialize, ToSchema)]
struct OneAgent {
    agent: Agent,
}

#[derive(Serialize, ToSchema)]
struct AgentDetails {
    agent: Agent,
    keys: Vec<Key>,
    recent: Vec<Event>,
}

fn one(state: &State, agent: Agent) -> Tagged<OneAgent> {
    tagged(agent.updated_at, OneAgent { agent: agent.at(&state.issuer) })
}

/// List agents
#[utoipa::path(
    get, path = "/api/v1/agents", operation_id = "listAgents", tag = "Agents", security(("session" = [])),
    responses((status = 200, description = "Newest first.", body = AgentList)),
)]
async fn list(state: State, access: Access) -> Result<Json<AgentList>> {
    let agents = agents::list(&state.registry, access.organization).await?;
    Ok(Json(AgentList { agents: agents.into_iter().map(|agent| agent.at(&state.issuer)).collect() }))
}

/// Create an agent
///
/// It is pending until it has an active key.
#[utoipa::path(
    post, path = "/api/v1/agents", operation_id = "createAgent", tag = "Agents", security(("session" = [])),
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "For a day, the same request with the same key gives what the first one made.")),
    request_body = NewAgent,
    responses((status = 201, description = "The agent.", body = OneAgent)),
)]
async fn create(state: State, access: Access<Editor>, call: Call) -> Result<(StatusCode, Tagged<OneAgent>)> {
    Ok((
        StatusCode::CREATED,
        one(&state, agents::create(&state.registry, &access, call.json()?, Idempotency::of(&call)?).await?),
    ))
}

/// Read an agent
#[utoipa::path(
    get, path = "/api/v1/agents/{agent_id}", operation_id = "getAgent", tag = "Agents", security(("session" = [])),
    params(("agent_id" = String, Path)),
    responses((status = 200, description = "The agent, its keys and its 25 latest proofs.", body = AgentDetails)),
)]
async fn read(state: State, access: Access, Param(id): Param<AgentId>) -> Result<Tagged<AgentDetails>> {
    let agent = agents::find(&state.registry, access.organization, &id).await?.at(&state.issuer);
    let keys = keys::list(&state.registry, &agent).await?;
    let filter = Filter { agent_id: Some(id.into()), limit: RECENT, ..Filter::default() };
    let recent =
        state.feeds.list(access.organization, &filter).await?.without_challenge_ids_if(access.is_viewer()).events;
    Ok(tagged(agent.updated_at, AgentDetails { agent, keys, recent }))
}

/// Change an agent
///
/// With `If-Match`, only if it still has that `ETag`.
#[utoipa::path(
    patch, path = "/api/v1/agents/{agent_id}", operation_id = "updateAgent", tag = "Agents", security(("session" = [])),
    params(("agent_id" = String, Path)),
    request_body = Option<AgentChanges>,
    responses((status = 200, description = "The agent.", body = OneAgent)),
)]
async fn update(
    state: State,
    access: Access<Editor>,
    Param(id): Param<AgentId>,
    JsonBody(changes): JsonBody<AgentChanges>,
) -> Result<Tagged<OneAgent>> {
    agents::update(&state.registry, &access, &id, changes).await.map(|agent| one(&state, agent))
}

/// Delete an agent
///
/// Its id and its keys can never be used again.
#[utoipa::path(
    delete, path = "/api/v1/agents/{agent_id}", operation_id = "deleteAgent", tag = "Agents", security(("session" = [])),
    params(("agent_id" = String, Path)),
    responses((status = 200, description = "Its tokens no longer work.", body = Deleted)),
)]
async fn delete(state: State, access: Access<Editor>, Param(id): Param<AgentId>) -> Result<Json<Deleted>> {
    agents::delete(&state.registry, &access, &id).await.map(|()| Json(Deleted { deleted: true }))
}

/// Disable an agent
///
/// This also voids its unused registration tokens.
#[utoipa::path(
    post, path = "/api/v1/agents/{agent_id}/disable", operation_id = "disableAgent", tag = "Agents", security(("session" = [])),
    params(("agent_id" = String, Path)),
    responses((status = 200, description = "The agent.", body = OneAgent)),
)]
async fn disable(
    state: State,
    access: Access<Editor>,
    Param(id): Param<AgentId>,
    _: NoBody,
) -> Result<Tagged<OneAgent>> {
    agents::transition(&state.registry, &access, &id, Transition::Disable).await.map(|agent| one(&state, agent))
}

/// Enable an agent
#[utoipa::path(
    post, path = "/api/v1/agents/{agent_id}/enable", operation_id = "enableAgent", tag = "Agents", security(("session" = [])),
    params(("agent_id" = String, Path)),
    responses((status = 200, description = "The agent.", body = OneAgent)),
)]
async fn enable(
    state: State,
    access: Access<Editor>,
    Param(id): Param<AgentId>,
    _: NoBody,
) -> Result<Tagged<OneAgent>> {
    agents::transition(&state.registry, &access, &id, Transition::Enable).await.map(|agent| one(&state, agent))
}

/// Revoke an agent
///
/// This is permanent, and revokes every key.
#[utoipa::path(
    post, path = "/api/v1/agents/{agent_id}/revoke", operation_id = "revokeAgent", tag = "Agents", security(("session" = [])),
    params(("agent_id" = String, Path)),
    responses((status = 200, description = "The agent.", body = OneAgent)),
)]
async fn revoke(
    state: State,
    access: Access<Editor>,
    Param(id): Param<AgentId>,
    _: NoBody,
) -> Result<Tagged<OneAgent>> {
    agents::transition(&state.registry, &access, &id, Transition::Revoke).await.map(|agent| one(&state, agent))
}
