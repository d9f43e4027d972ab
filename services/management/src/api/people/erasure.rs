//! Exporting and erasing an account or an organisation.

use axum::{Json, response::Response};
use notahuman_accounts::User;
use notahuman_audit::Actor;
use notahuman_common::{
    Result,
    http::{Call, NoBody},
};
use notahuman_organizations::{Access, SignedInOwner};
use utoipa_axum::routes;

use crate::{
    api::Deleted,
    erasure::{self, export},
    state::{Routes, State},
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(export_me))
        .routes(routes!(erase_me))
        .routes(routes!(export_organization))
        .routes(routes!(erase_organization))
}

/// Export the account
///
/// One JSON document with all that deleting the account would remove.
#[utoipa::path(
    post, path = "/api/v1/me/export", operation_id = "exportMe", tag = "Accounts", security(("session" = [])),
    responses((status = 200, description = "`account`, `sessions`, `memberships` and `organizations`.", body = Object)),
)]
async fn export_me(state: State, user: User, call: Call, _: NoBody) -> Result<Response> {
    export::of_account(&state, &user, &call.bearer()?).await
}

/// Delete the account
///
/// It takes a sign-in within the last five minutes. The personal organisation goes too, and so does any other in which
/// the account is alone. The last owner of one that has other members gets `CONFLICT`.
#[utoipa::path(
    delete, path = "/api/v1/me", operation_id = "deleteMe", tag = "Accounts", security(("session" = [])),
    responses((status = 200, description = "Nothing of it works now, and its history is being removed.", body = Deleted)),
)]
async fn erase_me(state: State, user: User, call: Call, _: NoBody) -> Result<Json<Deleted>> {
    state.accounts.check_just_signed_in(&call.bearer()?).await?;
    erasure::erase_account(&state.registry, &user, Actor::User(user.id)).await?;
    Ok(Json(Deleted { deleted: true }))
}

/// Export an organisation
///
/// One JSON document with all that deleting it would remove.
#[utoipa::path(
    post, path = "/api/v1/organizations/{organization_id}/export", operation_id = "exportOrganization", tag = "Organisations", security(("session" = [])),
    params(("organization_id" = Uuid, Path)),
    responses((status = 200, description = "`organizations`, with this one in it.", body = Object)),
)]
async fn export_organization(state: State, access: Access<SignedInOwner>, _: NoBody) -> Result<Response> {
    export::of_organization(&state, &access).await
}

/// Delete an organisation
///
/// It takes an owner's sign-in within the last five minutes. A personal organisation goes only with its account.
#[utoipa::path(
    delete, path = "/api/v1/organizations/{organization_id}", operation_id = "deleteOrganization", tag = "Organisations", security(("session" = [])),
    params(("organization_id" = Uuid, Path)),
    responses((status = 200, description = "Nothing of it works now, and its history is being removed.", body = Deleted)),
)]
async fn erase_organization(
    state: State,
    access: Access<SignedInOwner>,
    call: Call,
    _: NoBody,
) -> Result<Json<Deleted>> {
    state.accounts.check_just_signed_in(&call.bearer()?).await?;
    erasure::erase_organization(&state.registry, &access).await?;
    Ok(Json(Deleted { deleted: true }))
}
