use axum::{Json, http::StatusCode};
use notahuman_accounts::User;
use notahuman_common::{Result, http::JsonBody};
use notahuman_organizations::{
    Access, Organization, Owner, memberships,
    organizations::{self, NewOrganization, OrganizationChanges},
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::state::{Routes, State};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, create)).routes(routes!(read, update))
}

#[derive(Serialize, ToSchema)]
struct OrganizationList {
    organizations: Vec<Organization>,
}

#[derive(Serialize, ToSchema)]
pub struct OneOrganization {
    pub organization: Organization,
}

/// List the account's organisations
#[utoipa::path(
    get, path = "/api/v1/organizations", operation_id = "listOrganizations", tag = "Organisations", security(("session" = [])),
    responses((status = 200, description = "The personal one first.", body = OrganizationList)),
)]
async fn list(state: State, user: User) -> Result<Json<OrganizationList>> {
    Ok(Json(OrganizationList { organizations: memberships::list(state.db(), &user).await? }))
}

/// Create an organisation
#[utoipa::path(
    post, path = "/api/v1/organizations", operation_id = "createOrganization", tag = "Organisations", security(("session" = [])),
    request_body = NewOrganization,
    responses((status = 201, description = "The organisation, of which the account is the owner.", body = OneOrganization)),
)]
async fn create(
    state: State,
    user: User,
    JsonBody(new): JsonBody<NewOrganization>,
) -> Result<(StatusCode, Json<OneOrganization>)> {
    Ok((
        StatusCode::CREATED,
        Json(OneOrganization { organization: organizations::create(&state.accounts, &user, new).await? }),
    ))
}

/// Read an organisation
#[utoipa::path(
    get, path = "/api/v1/organizations/{organization_id}", operation_id = "getOrganization", tag = "Organisations", security(("session" = [])),
    params(("organization_id" = Uuid, Path)),
    responses((status = 200, description = "The organisation.", body = OneOrganization)),
)]
async fn read(state: State, access: Access) -> Result<Json<OneOrganization>> {
    Ok(Json(OneOrganization { organization: organizations::read(state.db(), &access).await? }))
}

/// Change an organisation
#[utoipa::path(
    patch, path = "/api/v1/organizations/{organization_id}", operation_id = "updateOrganization", tag = "Organisations", security(("session" = [])),
    params(("organization_id" = Uuid, Path)),
    request_body = Option<OrganizationChanges>,
    responses((status = 200, description = "The organisation.", body = OneOrganization)),
)]
async fn update(
    state: State,
    access: Access<Owner>,
    JsonBody(changes): JsonBody<OrganizationChanges>,
) -> Result<Json<OneOrganization>> {
    Ok(Json(OneOrganization { organization: organizations::update(state.db(), &access, changes).await? }))
}
