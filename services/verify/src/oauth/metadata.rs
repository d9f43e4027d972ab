//! How a client finds its way: from a resource (RFC 9728) to its authorization server (RFC 8414).

use std::sync::Arc;

use axum::{Json, extract::State};
use notahuman_common::{
    Result,
    http::{Call, Param},
};
use notahuman_protocol::{
    Code, Origin,
    oauth::{ALGORITHMS, RESOURCE_METADATA_PATH, resource_path},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{error::OauthError, site::OauthSite};
use crate::{VerifyService, gate::DEFAULT_ACTION};

pub const RESOURCE_WITH_PATH: &str = "/.well-known/oauth-protected-resource/{site_key}/{scheme}/{host}/{*path}";

#[derive(Serialize, ToSchema)]
pub struct ServerMetadata {
    issuer: String,
    /// It refuses every request. MCP's clients take no metadata without one.
    authorization_endpoint: String,
    token_endpoint: String,
    introspection_endpoint: String,
    response_types_supported: Vec<&'static str>,
    grant_types_supported: Vec<&'static str>,
    token_endpoint_auth_methods_supported: Vec<&'static str>,
    token_endpoint_auth_signing_alg_values_supported: Vec<&'static str>,
    introspection_endpoint_auth_methods_supported: Vec<&'static str>,
}

/// Describe a site's authorization server
///
/// RFC 8414. The site must set `policy.oauth`.
#[utoipa::path(
    get, path = "/.well-known/oauth-authorization-server/oauth/{site_key}", operation_id = "getAuthorizationServer",
    tag = "OAuth", params(("site_key" = String, Path)),
    responses((status = 200, description = "Its URLs, and what they take.", body = ServerMetadata)),
)]
pub async fn server(
    State(state): State<Arc<VerifyService>>,
    Param(site_key): Param<String>,
    call: Call,
) -> Result<Json<ServerMetadata>> {
    let site = OauthSite::open(&state, &call, &site_key).await?;
    let server = site.server(&state);
    Ok(Json(ServerMetadata {
        issuer: server.url(),
        authorization_endpoint: server.url() + "/authorize",
        token_endpoint: server.token_url(),
        introspection_endpoint: server.introspection_url(),
        response_types_supported: Vec::new(),
        grant_types_supported: vec!["client_credentials"],
        token_endpoint_auth_methods_supported: vec!["private_key_jwt"],
        token_endpoint_auth_signing_alg_values_supported: ALGORITHMS.into(),
        introspection_endpoint_auth_methods_supported: vec!["client_secret_basic"],
    }))
}

pub async fn authorize() -> OauthError {
    let why =
        "Only agents get tokens here, and no person signs in. Use the grant client_credentials with private_key_jwt.";
    OauthError::new("unsupported_response_type", Code::ValidationFailed.because(why))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct ResourceName {
    site_key: String,
    /// `https` or `http`.
    scheme: String,
    /// Of one of the site's origins, with any port.
    host: String,
}

#[derive(Serialize, ToSchema)]
pub struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    bearer_methods_supported: Vec<&'static str>,
}

/// Describe a resource behind a site's gate
///
/// RFC 9728. The gate's 401 points here. The resource's own path may follow the host.
#[utoipa::path(
    get, path = "/.well-known/oauth-protected-resource/{site_key}/{scheme}/{host}", operation_id = "getProtectedResource",
    tag = "OAuth", params(ResourceName),
    responses((status = 200, description = "Who gives tokens for it.", body = ResourceMetadata)),
)]
pub async fn resource(
    State(state): State<Arc<VerifyService>>,
    Param(ResourceName { site_key, scheme, host }): Param<ResourceName>,
    call: Call,
) -> Result<Json<ResourceMetadata>> {
    let site = OauthSite::open(&state, &call, &site_key).await?;
    let origin: Origin = format!("{scheme}://{host}").parse().map_err(|_| Code::NotFound)?;
    let origin = site.protect(origin, DEFAULT_ACTION.into())?.origin;
    // As it was sent, with its escapes and any trailing slash, since a client compares it with its own URL.
    let sent = call.original_uri.path().strip_prefix(RESOURCE_METADATA_PATH).unwrap_or_default();
    let path = sent.match_indices('/').nth(3).map_or("", |(at, _)| &sent[at..]);
    Ok(Json(ResourceMetadata {
        resource: [origin.as_str(), resource_path(path)].concat(),
        authorization_servers: vec![site.server(&state).url()],
        bearer_methods_supported: vec!["header"],
    }))
}
