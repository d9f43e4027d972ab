use axum::{Json, http::StatusCode};
use notahuman_common::{
    Result,
    http::{JsonBody, Param},
};
use notahuman_organizations::{
    Access, Owner, SignedInOwner,
    api_keys::{self, ApiKey, NewApiKey},
};
use notahuman_protocol::secret::Secret;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::{
    api::Deleted,
    state::{Routes, State},
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, create)).routes(routes!(delete))
}

#[derive(Serialize, ToSchema)]
struct ApiKeyList {
    api_keys: Vec<ApiKey>,
}

#[derive(Serialize, ToSchema)]
struct CreatedApiKey {
    api_key: ApiKey,
    secret: Secret,
}

/// List API keys
#[utoipa::path(
    get, path = "/api/v1/api-keys", operation_id = "listApiKeys", tag = "API keys", security(("session" = [])),
    responses((status = 200, description = "Newest first.", body = ApiKeyList)),
)]
async fn list(state: State, access: Access<Owner>) -> Result<Json<ApiKeyList>> {
    Ok(Json(ApiKeyList { api_keys: api_keys::list(state.db(), access.organization).await? }))
}

/// Create an API key
///
/// It is a bearer for this organisation alone. Whatever its role, it cannot invite, make keys, transfer or erase.
#[utoipa::path(
    post, path = "/api/v1/api-keys", operation_id = "createApiKey", tag = "API keys", security(("session" = [])),
    request_body = NewApiKey,
    responses((status = 201, description = "The key, and its secret this once.", body = CreatedApiKey)),
)]
async fn create(
    state: State,
    access: Access<SignedInOwner>,
    JsonBody(new): JsonBody<NewApiKey>,
) -> Result<(StatusCode, Json<CreatedApiKey>)> {
    let (api_key, secret) = api_keys::create(state.db(), &access, new).await?;
    Ok((StatusCode::CREATED, Json(CreatedApiKey { api_key, secret })))
}

/// Delete an API key
#[utoipa::path(
    delete, path = "/api/v1/api-keys/{api_key_id}", operation_id = "deleteApiKey", tag = "API keys", security(("session" = [])),
    params(("api_key_id" = Uuid, Path)),
    responses((status = 200, description = "It no longer works, on any replica.", body = Deleted)),
)]
async fn delete(state: State, access: Access<Owner>, Param(id): Param<Uuid>) -> Result<Json<Deleted>> {
    api_keys::delete(state.db(), &access, id).await.map(|()| Json(Deleted { deleted: true }))
}
