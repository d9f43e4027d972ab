use axum::{Json, http::StatusCode};
use notahuman_common::{
    Result,
    http::{Call, JsonBody, Param},
    limits::Limit,
};
use notahuman_organizations::{
    Access, Owner, SignedInOwner,
    invitations::{self, CreatedInvitation, Invitation, NewInvitation, Offer},
};
use notahuman_protocol::secret::Secret;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::organizations::OneOrganization;
use crate::{
    api::Deleted,
    state::{Routes, State},
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, create)).routes(routes!(delete)).routes(routes!(accept))
}

#[derive(Serialize, ToSchema)]
struct InvitationList {
    invitations: Vec<Invitation>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Acceptance {
    token: Secret,
}

/// List open invitations
#[utoipa::path(
    get, path = "/api/v1/organizations/{organization_id}/invitations", operation_id = "listInvitations", tag = "Organisations", security(("session" = [])),
    params(("organization_id" = Uuid, Path)),
    responses((status = 200, description = "Newest first.", body = InvitationList)),
)]
async fn list(state: State, access: Access<Owner>) -> Result<Json<InvitationList>> {
    Ok(Json(InvitationList { invitations: invitations::list(state.db(), access.organization).await? }))
}

/// Invite someone
///
/// The account with that address can accept, once and within 7 days. This replaces any earlier invitation to it.
#[utoipa::path(
    post, path = "/api/v1/organizations/{organization_id}/invitations", operation_id = "createInvitation", tag = "Organisations", security(("session" = [])),
    params(("organization_id" = Uuid, Path)),
    request_body = NewInvitation,
    responses((status = 201, description = "The invitation, and its token this once.", body = CreatedInvitation)),
)]
async fn create(
    state: State,
    access: Access<SignedInOwner>,
    JsonBody(new): JsonBody<NewInvitation>,
) -> Result<(StatusCode, Json<CreatedInvitation>)> {
    Ok((StatusCode::CREATED, Json(state.invite(&access, new).await?)))
}

/// Withdraw an invitation
#[utoipa::path(
    delete, path = "/api/v1/organizations/{organization_id}/invitations/{invitation_id}", operation_id = "deleteInvitation", tag = "Organisations", security(("session" = [])),
    params(("organization_id" = Uuid, Path), ("invitation_id" = Uuid, Path)),
    responses((status = 200, description = "Its link no longer works.", body = Deleted)),
)]
async fn delete(state: State, access: Access<Owner>, Param((_, id)): Param<(String, Uuid)>) -> Result<Json<Deleted>> {
    invitations::delete(state.db(), &access, id).await.map(|()| Json(Deleted { deleted: true }))
}

/// Accept an invitation
#[utoipa::path(
    post, path = "/api/v1/invitations/accept", operation_id = "acceptInvitation", tag = "Organisations", security(("session" = [])),
    request_body = Acceptance,
    responses((status = 200, description = "The organisation that the account has joined.", body = OneOrganization)),
)]
async fn accept(state: State, call: Call) -> Result<Json<OneOrganization>> {
    state.accounts.limits.by_network(Limit::ManagementNetwork, &call.network).await?;
    let (bearer, acceptance) = (call.bearer()?, call.json::<Acceptance>());
    // First, as it may be what lets a Supabase user have an account.
    let offer = match &acceptance {
        Ok(Acceptance { token }) => invitations::read(state.db(), token).await.ok(),
        Err(_) => None,
    };
    let user = state.accounts.authenticate_invited(&call, bearer, offer.as_ref().and_then(Offer::newcomer)).await?;
    Ok(Json(OneOrganization { organization: invitations::accept(state.db(), &user, &acceptance?.token).await? }))
}
