use axum::{Json, http::StatusCode};
use notahuman_challenges::registration::{self, Upload};
use notahuman_common::{
    Result,
    http::{Call, JsonBody, NoBody, Param},
    limits::Limit,
};
use notahuman_organizations::{Access, Editor, memberships};
use notahuman_protocol::{
    Code,
    challenge::Challenge,
    id::{AgentId, KeyId},
};
use notahuman_registry::{
    agents,
    keys::{self, Key, NewKey},
    registration_tokens::{self, RegistrationToken},
    workloads::NewWorkloadKey,
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::identity::workloads;
use crate::state::{Routes, State};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list, upload))
        .routes(routes!(revoke))
        .routes(routes!(renew_challenge))
        .routes(routes!(issue_token, void_tokens))
        .routes(routes!(upload_with_token))
}

#[derive(Serialize, ToSchema)]
struct KeyList {
    keys: Vec<Key>,
}

#[derive(Serialize, ToSchema)]
struct OneKey {
    key: Key,
}

#[derive(Serialize, ToSchema)]
struct OneChallenge {
    challenge: Challenge,
}

#[derive(Serialize, ToSchema)]
struct Voided {
    /// How many tokens were still good.
    voided: i64,
}

#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "It only describes the body, which is read by the kind of its token.")]
enum KeyRegistration {
    Permanent(NewKey),
    Workload(NewWorkloadKey),
}

/// List an agent's keys
///
/// Of its revoked keys, the latest 20 that were once active are listed, and the latest 5 that never were.
/// Its workloads' keys that have not expired come last.
#[utoipa::path(
    get, path = "/api/v1/agents/{agent_id}/keys", operation_id = "listKeys", tag = "Keys", security(("session" = [])),
    params(("agent_id" = String, Path)),
    responses((status = 200, description = "Newest first.", body = KeyList)),
)]
async fn list(state: State, access: Access, Param(id): Param<AgentId>) -> Result<Json<KeyList>> {
    let agent = agents::find(&state.registry, access.organization, &id).await?;
    Ok(Json(KeyList { keys: keys::list(&state.registry, &agent).await? }))
}

/// Add a key
#[utoipa::path(
    post, path = "/api/v1/agents/{agent_id}/keys", operation_id = "addKey", tag = "Keys", security(("session" = [])),
    params(("agent_id" = String, Path)),
    request_body = NewKey,
    responses((status = 201, description = "The pending key, and the challenge that activates it.", body = Upload)),
)]
async fn upload(
    state: State,
    access: Access<Editor>,
    Param(id): Param<AgentId>,
    JsonBody(new): JsonBody<NewKey>,
) -> Result<(StatusCode, Json<Upload>)> {
    let uploaded = keys::upload(&state.registry, &access, &id, new).await?;
    Ok((StatusCode::CREATED, Json(registration::begin(&state.challenges, uploaded).await?)))
}

/// Revoke a key
///
/// This also voids the agent's unused registration tokens.
#[utoipa::path(
    post, path = "/api/v1/agents/{agent_id}/keys/{key_id}/revoke", operation_id = "revokeKey", tag = "Keys", security(("session" = [])),
    params(("agent_id" = String, Path), ("key_id" = String, Path)),
    responses((status = 200, description = "The key.", body = OneKey)),
)]
async fn revoke(
    state: State,
    access: Access<Editor>,
    Param((id, key_id)): Param<(AgentId, KeyId)>,
    _: NoBody,
) -> Result<Json<OneKey>> {
    Ok(Json(OneKey { key: keys::revoke(&state.registry, &access, &id, &key_id).await? }))
}

/// Give a pending key a fresh challenge
#[utoipa::path(
    post, path = "/api/v1/agents/{agent_id}/keys/{key_id}/challenge", operation_id = "renewKeyChallenge", tag = "Keys", security(("session" = [])),
    params(("agent_id" = String, Path), ("key_id" = String, Path)),
    responses((status = 201, description = "A registration challenge.", body = OneChallenge)),
)]
async fn renew_challenge(
    state: State,
    access: Access<Editor>,
    Param((id, key_id)): Param<(AgentId, KeyId)>,
    _: NoBody,
) -> Result<(StatusCode, Json<OneChallenge>)> {
    let challenge = registration::renew(&state.challenges, &access, &id, &key_id).await?;
    Ok((StatusCode::CREATED, Json(OneChallenge { challenge })))
}

/// Make a registration token
///
/// It lets whoever holds it add one key to the agent, within 15 minutes.
#[utoipa::path(
    post, path = "/api/v1/agents/{agent_id}/registration-tokens", operation_id = "createRegistrationToken", tag = "Keys", security(("session" = [])),
    params(("agent_id" = String, Path)),
    responses((status = 201, description = "The token, this once.", body = RegistrationToken)),
)]
async fn issue_token(
    state: State,
    access: Access<Editor>,
    Param(id): Param<AgentId>,
    _: NoBody,
) -> Result<(StatusCode, Json<RegistrationToken>)> {
    Ok((StatusCode::CREATED, Json(registration_tokens::issue(&state.registry, &access, &id).await?)))
}

/// Void an agent's unused registration tokens
#[utoipa::path(
    delete, path = "/api/v1/agents/{agent_id}/registration-tokens", operation_id = "voidRegistrationTokens", tag = "Keys", security(("session" = [])),
    params(("agent_id" = String, Path)),
    responses((status = 200, description = "None of them can add a key any more.", body = Voided)),
)]
async fn void_tokens(state: State, access: Access<Editor>, Param(id): Param<AgentId>) -> Result<Json<Voided>> {
    Ok(Json(Voided { voided: registration_tokens::void(&state.registry, &access, &id).await? }))
}

/// Add a key with a registration token, or a workload's token
///
/// A registration token is used up only if the key is accepted. With a platform's JWT that one of the agent's trusts
/// accepts, the body also has `agent_id`, and the key lasts an hour.
#[utoipa::path(
    post, path = "/api/v1/registration/keys", operation_id = "registerKey", tag = "Keys", security(("registration_token" = [])),
    request_body = KeyRegistration,
    responses((status = 201, description = "The pending key, and the challenge that activates it.", body = Upload)),
)]
async fn upload_with_token(state: State, call: Call) -> Result<(StatusCode, Json<Upload>)> {
    if let Some(token) = call.bearer().ok().filter(workloads::is_platform_token) {
        return Ok((StatusCode::CREATED, Json(workloads::register(&state, &call, &token).await?)));
    }
    state.accounts.limits.by_network(Limit::RegistrationNetwork, &call.network).await?;
    let redemption = registration_tokens::check(&state.registry, &call.bearer()?, call.json()?).await?;
    if !memberships::is_enabled(state.db(), redemption.owner).await? {
        return Err(Code::RegistrationTokenInvalid.into());
    }
    let uploaded = registration_tokens::redeem(&state.registry, redemption).await?;
    Ok((StatusCode::CREATED, Json(registration::begin(&state.challenges, uploaded).await?)))
}
