//! `GET /a/:agent_id`: a published agent's key directory, by which other issuers know it.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use notahuman_common::{
    Result,
    http::{Call, Param},
};
use notahuman_protocol::{
    Code,
    directory::{DirectoryUrl, MEDIA_TYPE},
    id::AgentId,
    key::Jwks,
    verification::Subject,
};
use notahuman_registry::{AgentStatus, CacheName};

use crate::{ChallengeService, pages};

pub struct PublishedAgent {
    pub url: DirectoryUrl,
    pub agent: Subject,
    pub jwks: Jwks,
}

/// Read a published agent's key directory
///
/// This URL is the agent's id at every other issuer. A browser gets a page. It is 404 unless the agent is published and
/// active.
#[utoipa::path(
    get, path = "/a/{agent_id}", operation_id = "getAgentDirectory", tag = "Agents",
    params(("agent_id" = String, Path)),
    responses((
        status = 200, description = "Its active keys, but for short-lived ones.", body = Jwks,
        content_type = "application/http-message-signatures-directory+json",
    )),
)]
pub async fn directory(State(state): State<Arc<ChallengeService>>, Param(id): Param<String>, call: Call) -> Response {
    let response = if notahuman_web::accepts(&call, header::ACCEPT, "text/html") {
        pages::agent(&find(&state, &call, &id.trim().to_ascii_lowercase()).await)
    } else {
        let headers = [(header::CONTENT_TYPE, MEDIA_TYPE), (header::CACHE_CONTROL, "max-age=60")];
        find(&state, &call, &id).await.map(|published| (headers, Json(published.jwks))).into_response()
    };
    ([(header::VARY, "accept")], response).into_response()
}

/// Only what reaches Postgres is limited: an issuer that is refused keeps its last copy, and would miss a revocation.
async fn find(state: &ChallengeService, call: &Call, unverified_id: &str) -> Result<PublishedAgent> {
    let absent = || Code::NotFound.because("No active agent is published under this id. Its owner can publish it.");
    // Other issuers go by the URL, so a second spelling would be a second identity, which no rule had denied.
    let id = unverified_id.parse::<AgentId>().ok().filter(|id| id.as_str() == unverified_id).ok_or_else(absent)?;
    let registry = &state.challenges.registry;
    registry.charge_lookup(&call.network, CacheName::Agent(&id))?;
    let agent = registry.agent(&id).await?;
    let agent = agent.filter(|agent| agent.published && agent.status == AgentStatus::Active).ok_or_else(absent)?;
    let keys = registry.permanent_keys(&agent).await?;
    Ok(PublishedAgent {
        url: DirectoryUrl::published(&state.challenges.issuer, &id),
        agent: agent.subject(),
        jwks: Jwks { keys: keys.iter().map(|key| key.public.jwk(key.public.thumbprint())).collect() },
    })
}
