use axum::{Json, http::StatusCode};
use notahuman_common::{
    Result,
    http::{JsonBody, NoBody, Param},
};
use notahuman_organizations::{Access, Owner};
use notahuman_protocol::secret::Secret;
use notahuman_webhooks::{
    deliveries::{self, Delivery},
    settings::{self, NewWebhook, Webhook, WebhookChanges},
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::{
    api::Deleted,
    state::{Routes, State},
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list, create))
        .routes(routes!(read, update, delete))
        .routes(routes!(enable))
        .routes(routes!(disable))
        .routes(routes!(test))
        .routes(routes!(list_deliveries))
        .routes(routes!(resend))
}

#[derive(Serialize, ToSchema)]
struct WebhookList {
    webhooks: Vec<Webhook>,
}

#[derive(Serialize, ToSchema)]
struct OneWebhook {
    webhook: Webhook,
}

#[derive(Serialize, ToSchema)]
struct CreatedWebhook {
    webhook: Webhook,
    /// `whsec_…`, for any library of Standard Webhooks.
    secret: Secret,
}

#[derive(Serialize, ToSchema)]
struct DeliveryList {
    deliveries: Vec<Delivery>,
}

#[derive(Serialize, ToSchema)]
struct OneDelivery {
    delivery: Delivery,
}

/// List webhooks
#[utoipa::path(
    get, path = "/api/v1/webhooks", operation_id = "listWebhooks", tag = "Webhooks", security(("session" = [])),
    responses((status = 200, description = "Newest first.", body = WebhookList)),
)]
async fn list(state: State, access: Access<Owner>) -> Result<Json<WebhookList>> {
    Ok(Json(WebhookList { webhooks: settings::list(state.db(), access.organization).await? }))
}

/// Create a webhook
#[utoipa::path(
    post, path = "/api/v1/webhooks", operation_id = "createWebhook", tag = "Webhooks", security(("session" = [])),
    request_body = NewWebhook,
    responses((status = 201, description = "The webhook, and its secret this once.", body = CreatedWebhook)),
)]
async fn create(
    state: State,
    access: Access<Owner>,
    JsonBody(new): JsonBody<NewWebhook>,
) -> Result<(StatusCode, Json<CreatedWebhook>)> {
    let (webhook, secret) = settings::create(state.db(), &state.receivers, &access, new).await?;
    Ok((StatusCode::CREATED, Json(CreatedWebhook { webhook, secret })))
}

/// Read a webhook
#[utoipa::path(
    get, path = "/api/v1/webhooks/{webhook_id}", operation_id = "getWebhook", tag = "Webhooks", security(("session" = [])),
    params(("webhook_id" = Uuid, Path)),
    responses((status = 200, description = "The webhook.", body = OneWebhook)),
)]
async fn read(state: State, access: Access<Owner>, Param(id): Param<Uuid>) -> Result<Json<OneWebhook>> {
    Ok(Json(OneWebhook { webhook: settings::find(state.db(), access.organization, id).await? }))
}

/// Change a webhook
#[utoipa::path(
    patch, path = "/api/v1/webhooks/{webhook_id}", operation_id = "updateWebhook", tag = "Webhooks", security(("session" = [])),
    params(("webhook_id" = Uuid, Path)),
    request_body = Option<WebhookChanges>,
    responses((status = 200, description = "The webhook.", body = OneWebhook)),
)]
async fn update(
    state: State,
    access: Access<Owner>,
    Param(id): Param<Uuid>,
    JsonBody(changes): JsonBody<WebhookChanges>,
) -> Result<Json<OneWebhook>> {
    Ok(Json(OneWebhook { webhook: settings::update(state.db(), &state.receivers, &access, id, changes).await? }))
}

/// Delete a webhook
#[utoipa::path(
    delete, path = "/api/v1/webhooks/{webhook_id}", operation_id = "deleteWebhook", tag = "Webhooks", security(("session" = [])),
    params(("webhook_id" = Uuid, Path)),
    responses((status = 200, description = "Nothing more is sent to it.", body = Deleted)),
)]
async fn delete(state: State, access: Access<Owner>, Param(id): Param<Uuid>) -> Result<Json<Deleted>> {
    settings::delete(state.db(), &access, id).await.map(|()| Json(Deleted { deleted: true }))
}

/// Switch a webhook on
///
/// What was queued before it was switched off is delivered.
#[utoipa::path(
    post, path = "/api/v1/webhooks/{webhook_id}/enable", operation_id = "enableWebhook", tag = "Webhooks", security(("session" = [])),
    params(("webhook_id" = Uuid, Path)),
    responses((status = 200, description = "The webhook.", body = OneWebhook)),
)]
async fn enable(state: State, access: Access<Owner>, Param(id): Param<Uuid>, _: NoBody) -> Result<Json<OneWebhook>> {
    Ok(Json(OneWebhook { webhook: settings::enable(state.db(), &access, id).await? }))
}

/// Switch a webhook off
///
/// Nothing is queued for it until it is switched on.
#[utoipa::path(
    post, path = "/api/v1/webhooks/{webhook_id}/disable", operation_id = "disableWebhook", tag = "Webhooks", security(("session" = [])),
    params(("webhook_id" = Uuid, Path)),
    responses((status = 200, description = "The webhook.", body = OneWebhook)),
)]
async fn disable(state: State, access: Access<Owner>, Param(id): Param<Uuid>, _: NoBody) -> Result<Json<OneWebhook>> {
    Ok(Json(OneWebhook { webhook: settings::disable(state.db(), &access, id).await? }))
}

/// Send a test
#[utoipa::path(
    post, path = "/api/v1/webhooks/{webhook_id}/test", operation_id = "testWebhook", tag = "Webhooks", security(("session" = [])),
    params(("webhook_id" = Uuid, Path)),
    responses((status = 202, description = "A delivery of the type `webhook.test`, which is about to be sent.", body = OneDelivery)),
)]
async fn test(
    state: State,
    access: Access<Owner>,
    Param(id): Param<Uuid>,
    _: NoBody,
) -> Result<(StatusCode, Json<OneDelivery>)> {
    Ok((StatusCode::ACCEPTED, Json(OneDelivery { delivery: deliveries::send_test(state.db(), &access, id).await? })))
}

/// List deliveries
#[utoipa::path(
    get, path = "/api/v1/webhooks/{webhook_id}/deliveries", operation_id = "listDeliveries", tag = "Webhooks", security(("session" = [])),
    params(("webhook_id" = Uuid, Path)),
    responses((status = 200, description = "The latest 100 of each status, newest first.", body = DeliveryList)),
)]
async fn list_deliveries(state: State, access: Access<Owner>, Param(id): Param<Uuid>) -> Result<Json<DeliveryList>> {
    let webhook = settings::find(state.db(), access.organization, id).await?;
    Ok(Json(DeliveryList { deliveries: deliveries::list(state.db(), &webhook).await? }))
}

/// Send a delivery again
///
/// It has the same id and body.
#[utoipa::path(
    post, path = "/api/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/resend", operation_id = "resendDelivery", tag = "Webhooks", security(("session" = [])),
    params(("webhook_id" = Uuid, Path), ("delivery_id" = Uuid, Path)),
    responses((status = 202, description = "The delivery, which is about to be sent.", body = OneDelivery)),
)]
async fn resend(
    state: State,
    access: Access<Owner>,
    Param((webhook, id)): Param<(Uuid, Uuid)>,
    _: NoBody,
) -> Result<(StatusCode, Json<OneDelivery>)> {
    Ok((
        StatusCode::ACCEPTED,
        Json(OneDelivery { delivery: deliveries::resend(state.db(), &access, webhook, id).await? }),
    ))
}
