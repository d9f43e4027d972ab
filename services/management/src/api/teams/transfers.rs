use axum::Json;
use notahuman_common::{
    Result,
    http::{JsonBody, Param},
};
use notahuman_organizations::{Access, SignedInOwner, organizations};
use notahuman_protocol::id::{AgentId, SiteId};
use notahuman_registry::transfers::{self, TransferredAgent, TransferredSite};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::state::{Routes, State};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(site)).routes(routes!(agent))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Transfer {
    /// An organisation of which the caller is an owner too.
    organization_id: Uuid,
}

/// Transfer a site
///
/// It takes its keys, secrets and events with it.
#[utoipa::path(
    post, path = "/api/v1/sites/{site_id}/transfer", operation_id = "transferSite", tag = "Sites", security(("session" = [])),
    params(("site_id" = String, Path)),
    request_body = Transfer,
    responses((status = 200, description = "The site, and the secrets that still work.", body = TransferredSite)),
)]
async fn site(
    state: State,
    access: Access<SignedInOwner>,
    Param(id): Param<SiteId>,
    JsonBody(Transfer { organization_id }): JsonBody<Transfer>,
) -> Result<Json<TransferredSite>> {
    organizations::check_destination(state.db(), &access, organization_id).await?;
    transfers::site(&state.registry, &access, &id, organization_id).await.map(Json)
}

/// Transfer an agent
///
/// This clears its domain, its trusts and its registration tokens.
#[utoipa::path(
    post, path = "/api/v1/agents/{agent_id}/transfer", operation_id = "transferAgent", tag = "Agents", security(("session" = [])),
    params(("agent_id" = String, Path)),
    request_body = Transfer,
    responses((status = 200, description = "The agent, and the keys that still work.", body = TransferredAgent)),
)]
async fn agent(
    state: State,
    access: Access<SignedInOwner>,
    Param(id): Param<AgentId>,
    JsonBody(Transfer { organization_id }): JsonBody<Transfer>,
) -> Result<Json<TransferredAgent>> {
    organizations::check_destination(state.db(), &access, organization_id).await?;
    let moved = transfers::agent(&state.registry, &access, &id, organization_id).await?;
    Ok(Json(TransferredAgent { agent: moved.agent.at(&state.issuer), ..moved }))
}
