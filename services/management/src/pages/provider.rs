//! Sessions, from the built-in provider or from Supabase.

use axum::http::{Method, StatusCode};
use notahuman_common::{
    Core, Error, Result,
    accounts::{Supabase, User},
    http::Network,
    limits::Limit,
};
use notahuman_protocol::{Code, secret::Secret};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::auth::{
    self, AuthError,
    sessions::{self, Scope, Session},
};

/// The code of a provider's refusal, whatever its reason.
pub const REFUSED: Code = Code::ValidationFailed;

#[derive(Deserialize)]
pub struct Tokens {
    pub access_token: Secret,
    pub refresh_token: Secret,
}

pub async fn sign_in(core: &Core, network: &Network, email: &str, password: &str) -> Result<Tokens> {
    let Some(supabase) = &core.accounts.supabase else {
        return builtin(auth::sign_in(core, network, email, password).await);
    };
    core.limits.by_network(Limit::AuthNetwork, network).await?;
    grant(supabase, "password", json!({ "email": email.trim(), "password": password })).await
}

/// `None` if the address must be confirmed first.
pub async fn sign_up(core: &Core, network: &Network, email: &str, password: &str) -> Result<Option<Tokens>> {
    // With sign-up closed, the built-in provider refuses for both.
    let Some(supabase) = core.accounts.supabase.as_ref().filter(|_| core.accounts.signup_is_open) else {
        return builtin(auth::sign_up(core, network, email, password).await).map(Some);
    };
    core.limits.by_network(Limit::AuthNetwork, network).await?;
    let credentials = json!({ "email": email.trim(), "password": password });
    Ok(serde_json::from_value(ask(supabase, Method::POST, "/signup", None, credentials).await?).ok())
}

pub async fn refresh(core: &Core, refresh_token: Secret) -> Result<Tokens> {
    match &core.accounts.supabase {
        Some(supabase) => grant(supabase, "refresh_token", json!({ "refresh_token": refresh_token })).await,
        None => builtin(sessions::refresh(core, &refresh_token).await),
    }
}

pub async fn sign_out(core: &Core, user: &User, token: &Secret, scope: Scope) -> Result<()> {
    let Some(supabase) = &core.accounts.supabase else { return sessions::sign_out(core, user, token, scope).await };
    let path = if scope == Scope::Local { "/logout?scope=local" } else { "/logout?scope=global" };
    ask(supabase, Method::POST, path, Some(token), json!({})).await.map(drop)
}

pub async fn change_password(core: &Core, network: &Network, user: &User, token: &Secret, new: &str) -> Result<()> {
    let Some(supabase) = &core.accounts.supabase else {
        return auth::change_password(core, network, user, token, new).await.map_err(refusal);
    };
    core.limits.by_network(Limit::AuthNetwork, network).await?;
    ask(supabase, Method::PUT, "/user", Some(token), json!({ "password": new })).await.map(drop)
}

fn builtin(session: Result<Session, AuthError>) -> Result<Tokens> {
    session.map(|Session { access_token, refresh_token, .. }| Tokens { access_token, refresh_token }).map_err(refusal)
}

fn refusal(error: AuthError) -> Error {
    match error {
        AuthError::Refused(_, _, message) => REFUSED.because(message).into(),
        AuthError::Other(error) => error,
    }
}

async fn grant(supabase: &Supabase, kind: &str, body: Value) -> Result<Tokens> {
    let answer = ask(supabase, Method::POST, &format!("/token?grant_type={kind}"), None, body).await?;
    serde_json::from_value(answer).map_err(|_| Error::unavailable("supabase", "its answer has no session"))
}

async fn ask(supabase: &Supabase, method: Method, path: &str, token: Option<&Secret>, body: Value) -> Result<Value> {
    let mut request = supabase.request(method, path).json(&body);
    if let Some(token) = token {
        request = request.bearer_auth(token.expose());
    }
    let response = request.send().await.map_err(Supabase::unavailable)?;
    let status = response.status();
    let answer: Value =
        serde_json::from_slice(&response.bytes().await.map_err(Supabase::unavailable)?).unwrap_or_default();
    match answer["msg"].as_str() {
        _ if status.is_success() => Ok(answer),
        _ if status == StatusCode::TOO_MANY_REQUESTS => Err(Code::RateLimited.into()),
        Some(message) if status.is_client_error() => Err(REFUSED.because(message.to_owned()).into()),
        _ => Err(Error::unavailable("supabase", status)),
    }
}
