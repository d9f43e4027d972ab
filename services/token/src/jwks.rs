use std::sync::Arc;

use axum::{Json, extract::State, http::header, response::IntoResponse};
use notahuman_common::{Result, http::Call, keys::JWKS_MAX_AGE, limits::Limit};
use notahuman_protocol::{Timestamp, key::Jwks};

use crate::Tokens;

/// The keys that sign tokens
///
/// Also at `/api/v1/.well-known/jwks.json` and `/api/v1/jwks`. A signature shows that a token is genuine; only the
/// server can say that it is unspent.
#[utoipa::path(
    get, path = "/.well-known/jwks.json", operation_id = "getJwks", tag = "Tokens",
    responses((status = 200, description = "Cache it for five minutes.", body = Jwks)),
)]
pub async fn jwks(State(state): State<Arc<Tokens>>, call: Call) -> Result<impl IntoResponse> {
    state.limits.by_network_here(Limit::JwksNetwork, &call.network)?;
    let caching = [(header::CACHE_CONTROL, format!("public, max-age={JWKS_MAX_AGE}"))];
    Ok((caching, Json(state.keys.ring().jwks(Timestamp::now()))))
}
