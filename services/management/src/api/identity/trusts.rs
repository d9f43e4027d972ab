use axum::{Json, http::StatusCode};
use notahuman_common::{
    Result,
    http::{JsonBody, Param},
};
use notahuman_organizations::{Access, Owner};
use notahuman_protocol::id::AgentId;
use notahuman_registry::{
    agents,
    trusts::{self, NewTrust, Trust},
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::{
    api::Deleted,
    state::{Routes, State},
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, create)).routes(routes!(delete))
}

#[derive(Serialize, ToSchema)]
struct TrustList {
    trusts: Vec<Trust>,
}

#[derive(Serialize, ToSchema)]
struct OneTrust {
    trust: Trust,
}

/// List an agent's trusts
#[utoipa::path(
    get, path = "/api/v1/agents/{agent_id}/trusts", operation_id = "listTrusts", tag = "Workloads", security(("session" = [])),
    params(("agent_id" = String, Path)),
    responses((status = 200, description = "Newest first.", body = TrustList)),
)]
async fn list(state: State, access: Access, Param(id): Param<AgentId>) -> Result<Json<TrustList>> {
    let agent = agents::find(&state.registry, access.organization, &id).await?;
    Ok(Json(TrustList { trusts: trusts::list(&state.registry, &agent).await? }))
}

/// Trust a platform's tokens
///
/// Whoever holds a token that it accepts can add a key to the agent, which lasts an hour. Only an owner may do this.
#[utoipa::path(
    post, path = "/api/v1/agents/{agent_id}/trusts", operation_id = "createTrust", tag = "Workloads", security(("session" = [])),
    params(("agent_id" = String, Path)),
    request_body = NewTrust,
    responses((status = 201, description = "The trust.", body = OneTrust)),
)]
async fn create(
    state: State,
    access: Access<Owner>,
    Param(id): Param<AgentId>,
    JsonBody(new): JsonBody<NewTrust>,
) -> Result<(StatusCode, Json<OneTrust>)> {
    let trust = trusts::create(&state.registry, &access, &id, state.lookups.discovery.check(new)?).await?;
    Ok((StatusCode::CREATED, Json(OneTrust { trust })))
}

/// Delete a trust
#[utoipa::path(
    delete, path = "/api/v1/agents/{agent_id}/trusts/{trust_id}", operation_id = "deleteTrust", tag = "Workloads", security(("session" = [])),
    params(("agent_id" = String, Path), ("trust_id" = String, Path)),
    responses((status = 200, description = "Its keys no longer work.", body = Deleted)),
)]
async fn delete(
    state: State,
    access: Access<Owner>,
    Param((id, trust_id)): Param<(AgentId, String)>,
) -> Result<Json<Deleted>> {
    trusts::delete(&state.registry, &access, &id, &trust_id).await.map(|()| Json(Deleted { deleted: true }))
}
