use axum::{Json, http::StatusCode};
use notahuman_common::{
    Result,
    http::{Call, JsonBody, NoBody, Param},
};
use notahuman_events::feed::{Event, Filter};
use notahuman_organizations::{Access, Editor};
use notahuman_protocol::{id::SiteId, secret::Secret};
use notahuman_registry::{
    Idempotency, SiteStatus,
    sites::{self, NewSite, Rotation, Site, SiteChanges},
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Deleted, RECENT, Tagged, tagged};
use crate::state::{Routes, State};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list, create))
        .routes(routes!(read, update, delete))
        .routes(routes!(disable))
        .routes(routes!(enable))
        .routes(routes!(rotate_secret))
}

#[derive(Serialize, ToSchema)]
struct SiteList {
    sites: Vec<Site>,
}

#[derive(Serialize, ToSchema)]
struct OneSite {
    site: Site,
}

#[derive(Serialize, ToSchema)]
struct CreatedSite {
    site: Site,
    /// Null only in a repeat by `Idempotency-Key` that has another bearer, or comes after a rotation.
    secret: Option<Secret>,
}

#[derive(Serialize, ToSchema)]
struct SiteDetails {
    site: Site,
    recent: Vec<Event>,
}

#[derive(Serialize, ToSchema)]
struct NewSecret {
    secret: Secret,
}

fn one(site: Site) -> Tagged<OneSite> {
    tagged(site.updated_at, OneSite { site })
}

/// List sites
#[utoipa::path(
    get, path = "/api/v1/sites", operation_id = "listSites", tag = "Sites", security(("session" = [])),
    responses((status = 200, description = "Newest first.", body = SiteList)),
)]
async fn list(state: State, access: Access) -> Result<Json<SiteList>> {
    let sites = sites::list(&state.registry, access.organization).await?.into_iter();
    Ok(Json(SiteList { sites: sites.map(|site| site.without_secret_if(access.is_viewer())).collect() }))
}

/// Create a site
#[utoipa::path(
    post, path = "/api/v1/sites", operation_id = "createSite", tag = "Sites", security(("session" = [])),
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "For a day, the same request with the same key gives what the first one made.")),
    request_body = NewSite,
    responses((status = 201, description = "The site, and its secret this once.", body = CreatedSite)),
)]
async fn create(state: State, access: Access<Editor>, call: Call) -> Result<(StatusCode, Tagged<CreatedSite>)> {
    let (site, secret) = match (call.json()?, Idempotency::of(&call)?) {
        (new, Some(once)) => sites::create_once(&state.registry, &access, new, once).await?,
        (new, None) => sites::create(&state.registry, &access, new).await.map(|(site, secret)| (site, Some(secret)))?,
    };
    Ok((StatusCode::CREATED, tagged(site.updated_at, CreatedSite { site, secret })))
}

/// Read a site
#[utoipa::path(
    get, path = "/api/v1/sites/{site_id}", operation_id = "getSite", tag = "Sites", security(("session" = [])),
    params(("site_id" = String, Path)),
    responses((status = 200, description = "The site and its 25 latest proofs.", body = SiteDetails)),
)]
async fn read(state: State, access: Access, Param(id): Param<SiteId>) -> Result<Tagged<SiteDetails>> {
    let site = sites::find(&state.registry, access.organization, &id).await?.without_secret_if(access.is_viewer());
    let filter = Filter { site_id: Some(id.into()), limit: RECENT, ..Filter::default() };
    let recent =
        state.feeds.list(access.organization, &filter).await?.without_challenge_ids_if(access.is_viewer()).events;
    Ok(tagged(site.updated_at, SiteDetails { site, recent }))
}

/// Change a site
///
/// With `If-Match`, only if it still has that `ETag`.
#[utoipa::path(
    patch, path = "/api/v1/sites/{site_id}", operation_id = "updateSite", tag = "Sites", security(("session" = [])),
    params(("site_id" = String, Path)),
    request_body = Option<SiteChanges>,
    responses((status = 200, description = "The site.", body = OneSite)),
)]
async fn update(
    state: State,
    access: Access<Editor>,
    Param(id): Param<SiteId>,
    JsonBody(changes): JsonBody<SiteChanges>,
) -> Result<Tagged<OneSite>> {
    sites::update(&state.registry, &access, &id, changes).await.map(one)
}

/// Delete a site
#[utoipa::path(
    delete, path = "/api/v1/sites/{site_id}", operation_id = "deleteSite", tag = "Sites", security(("session" = [])),
    params(("site_id" = String, Path)),
    responses((status = 200, description = "Its keys and tokens no longer work.", body = Deleted)),
)]
async fn delete(state: State, access: Access<Editor>, Param(id): Param<SiteId>) -> Result<Json<Deleted>> {
    sites::delete(&state.registry, &access, &id).await.map(|()| Json(Deleted { deleted: true }))
}

/// Disable a site
#[utoipa::path(
    post, path = "/api/v1/sites/{site_id}/disable", operation_id = "disableSite", tag = "Sites", security(("session" = [])),
    params(("site_id" = String, Path)),
    responses((status = 200, description = "The site.", body = OneSite)),
)]
async fn disable(state: State, access: Access<Editor>, Param(id): Param<SiteId>, _: NoBody) -> Result<Tagged<OneSite>> {
    sites::set_status(&state.registry, &access, &id, SiteStatus::Disabled).await.map(one)
}

/// Enable a site
#[utoipa::path(
    post, path = "/api/v1/sites/{site_id}/enable", operation_id = "enableSite", tag = "Sites", security(("session" = [])),
    params(("site_id" = String, Path)),
    responses((status = 200, description = "The site.", body = OneSite)),
)]
async fn enable(state: State, access: Access<Editor>, Param(id): Param<SiteId>, _: NoBody) -> Result<Tagged<OneSite>> {
    sites::set_status(&state.registry, &access, &id, SiteStatus::Active).await.map(one)
}

/// Rotate a site's secret
#[utoipa::path(
    post, path = "/api/v1/sites/{site_id}/secret", operation_id = "rotateSiteSecret", tag = "Sites", security(("session" = [])),
    params(("site_id" = String, Path)),
    request_body = Option<Rotation>,
    responses((status = 200, description = "The new secret, this once.", body = NewSecret)),
)]
async fn rotate_secret(
    state: State,
    access: Access<Editor>,
    Param(id): Param<SiteId>,
    JsonBody(rotation): JsonBody<Rotation>,
) -> Result<Json<NewSecret>> {
    Ok(Json(NewSecret { secret: sites::rotate_secret(&state.registry, &access, &id, rotation).await? }))
}
