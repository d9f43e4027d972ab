//! The spend as Turnstile, hCaptcha and reCAPTCHA shape it, for code that was written for them.

use std::sync::Arc;

use axum::{Json, extract::State};
use notahuman_common::{
    Result,
    http::{Call, parse_form},
    limits::Limit,
};
use notahuman_protocol::{
    Code, Timestamp,
    origin::host_of,
    verification::{CheckedToken, Subject},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Tokens,
    check::{TokenCheck, check_token},
};

/// Other fields are ignored.
#[derive(Deserialize, ToSchema)]
pub struct SiteverifyRequest {
    secret: Option<String>,
    /// The token.
    response: Option<String>,
    idempotency_key: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct SiteverifyAnswer {
    success: bool,
    challenge_ts: Option<Timestamp>,
    hostname: Option<String>,
    action: Option<String>,
    /// The intent.
    cdata: Option<String>,
    agent: Option<Subject>,
    #[serde(rename = "error-codes")]
    error_codes: Vec<&'static str>,
}

/// Spend a token, as with Turnstile
///
/// Always spends. A refusal is a 200 with `success: false` and one of Turnstile's codes.
#[utoipa::path(
    post, path = "/api/v1/siteverify", operation_id = "siteverify", tag = "Tokens",
    request_body(content((Option<SiteverifyRequest> = "application/json"), (Option<SiteverifyRequest> = "application/x-www-form-urlencoded"))),
    responses((status = 200, description = "Whether the token was good.", body = SiteverifyAnswer)),
)]
pub async fn siteverify(State(state): State<Arc<Tokens>>, call: Call) -> Result<Json<SiteverifyAnswer>> {
    let request = read(&call);
    let given = |field: &Option<String>| field.clone().filter(|text| !text.trim().is_empty());
    let (secret, token) =
        request.as_ref().map_or((None, None), |request| (given(&request.secret), given(&request.response)));
    let (Some(secret), Some(token)) = (secret.clone(), token) else {
        state.limits.by_network(Limit::TokensNetwork, &call.network).await?;
        request?;
        return Ok(failure(if secret.is_none() { "missing-input-secret" } else { "missing-input-response" }));
    };
    let check = TokenCheck {
        // Padded so that a response too short to be a token is still refused after the secret is, as at Turnstile.
        token: format!("{:<20.8192}", token),
        secret: Some(secret.into()),
        consume: Some(true),
        idempotency_key: given(&request?.idempotency_key),
        ..TokenCheck::default()
    };
    match check_token(&state, &call, Ok(check)).await {
        Ok(checked) => Ok(success(checked)),
        Err(error) => Ok(failure(match error.code() {
            Code::SecretInvalid => "invalid-input-secret",
            Code::TokenExpired | Code::TokenAlreadyUsed => "timeout-or-duplicate",
            Code::TokenInvalid | Code::TokenSiteMismatch | Code::TokenTestMode => "invalid-input-response",
            _ => return Err(error),
        })),
    }
}

fn read(call: &Call) -> Result<SiteverifyRequest> {
    if call.is_type("application/x-www-form-urlencoded") { Ok(parse_form(call.body()?)?) } else { call.json() }
}

fn success(CheckedToken { agent, verification, .. }: CheckedToken) -> Json<SiteverifyAnswer> {
    Json(SiteverifyAnswer {
        success: true,
        challenge_ts: Some(verification.verified_at),
        hostname: Some(host_of(&verification.origin).to_owned()),
        action: Some(verification.action),
        cdata: verification.intent,
        agent: Some(agent),
        error_codes: Vec::new(),
    })
}

fn failure(code: &'static str) -> Json<SiteverifyAnswer> {
    Json(SiteverifyAnswer { error_codes: vec![code], ..SiteverifyAnswer::default() })
}
