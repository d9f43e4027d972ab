//! Introspection (RFC 7662): a site asks whether a pass is good, and whose it is.

use std::sync::Arc;

use axum::{Json, extract::State, http::header};
use base64::{Engine, engine::general_purpose::STANDARD};
use notahuman_challenges::{Holder, Pass};
use notahuman_common::{
    Result,
    fair::Tenant,
    http::{Call, Param},
    limits::Limit,
};
use notahuman_protocol::{
    Code, Mode, Origin,
    id::SiteKey,
    secret::Secret,
    verification::{Method, Subject},
};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    error::OauthError,
    site::{OauthSite, form},
};
use crate::{VerifyService, passes};

#[derive(Deserialize, ToSchema)]
struct IntrospectionRequest {
    token: String,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Introspection {
    Active(Box<ActiveToken>),
    Inactive { active: bool },
}

#[derive(Serialize, ToSchema)]
pub struct ActiveToken {
    active: bool,
    /// `Bearer`.
    token_type: &'static str,
    iss: String,
    /// The origin that it is for. Check that it is yours.
    aud: Origin,
    /// The action that it is for. Check it.
    scope: String,
    /// The agent's id.
    sub: String,
    /// The same.
    client_id: String,
    iat: i64,
    exp: i64,
    agent: Subject,
    method: Method,
    mode: Mode,
}

/// Ask about an access token
///
/// The site's key and secret are the name and password of Basic authentication. It applies the present agent, key and
/// policy, and counts against no quota.
#[utoipa::path(
    post, path = "/oauth/{site_key}/introspect", operation_id = "introspect", tag = "OAuth", security(("site" = [])),
    params(("site_key" = String, Path)),
    request_body(content = IntrospectionRequest, content_type = "application/x-www-form-urlencoded"),
    responses(
        (status = 200, description = "Only `active` is there unless that is true.", body = Introspection),
        (status = 401, description = "The site's key and secret are missing or wrong.", body = OauthError),
    ),
)]
pub async fn introspect(
    State(state): State<Arc<VerifyService>>,
    Param(site_key): Param<String>,
    call: Call,
) -> Result<Json<Introspection>, OauthError> {
    let site = OauthSite::open(&state, &call, &site_key).await?;
    let caller = authenticate_site(&state, &call, &site.key).await.map_err(OauthError::of_client)?;
    let IntrospectionRequest { token } = form(&call)?;
    Ok(Json(match describe(&state, &call, &site, &caller, token.trim()).await {
        Ok(token) => Introspection::Active(Box::new(token)),
        Err(error) if error.code().is_server_failure() || error.code() == Code::RateLimited => return Err(error.into()),
        Err(_) => Introspection::Inactive { active: false },
    }))
}

/// Gives who pays for the request.
async fn authenticate_site(state: &VerifyService, call: &Call, site_key: &SiteKey) -> Result<Tenant> {
    let secret = basic_credentials(call).filter(|(name, _)| name == site_key).map(|(_, secret)| secret);
    let caller = state.challenges.identify(&call.network, secret.as_ref(), Limit::TokensNetwork).await?;
    if caller.secret.is_none_or(|secret| secret.site_key != *site_key) {
        let why = "Send this site's key and its secret as the name and password of Basic authentication.";
        return Err(Code::SecretInvalid.because(why).into());
    }
    Ok(caller.tenant)
}

/// OAuth has each half escaped as in a form, and some clients escape even `_`.
fn basic_credentials(call: &Call) -> Option<(SiteKey, Secret)> {
    let (scheme, encoded) = call.header(header::AUTHORIZATION)?.trim().split_once(' ')?;
    let decoded = STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let (name, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
    let [name, password] = [name, password].map(|half| percent_decode_str(half).decode_utf8_lossy());
    Some((name.parse().ok()?, password.into_owned().into()))
}

async fn describe(
    state: &VerifyService,
    call: &Call,
    site: &OauthSite,
    caller: &Tenant,
    token: &str,
) -> Result<ActiveToken> {
    let (origin, action) = Pass::unverified_scope(token).ok_or(Code::TokenInvalid)?;
    let (protected, mode) = (site.protect(origin, action)?, site.key.mode());
    let (pass, claimant) = passes::authenticate(state, call, token, &protected, caller).await?;
    if !matches!(pass.holder, Holder::Simulated(_)) {
        state.challenges.check_policy(&site.site, mode, &claimant, &protected.action)?;
    }
    let agent = claimant.agent.ok_or(Code::AgentUnknown)?;
    Ok(ActiveToken {
        active: true,
        token_type: "Bearer",
        iss: site.server(state).url(),
        aud: protected.origin,
        scope: protected.action,
        sub: agent.id.clone(),
        client_id: agent.id.clone(),
        iat: pass.issued_at,
        exp: pass.expires_at(&site.site).seconds(),
        agent,
        method: pass.method,
        mode,
    })
}
