use axum::Json;
use notahuman_common::{
    Result,
    http::{JsonBody, Param},
};
use notahuman_organizations::{
    Access, Owner, Role,
    members::{self, Member},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::{
    api::Deleted,
    state::{Routes, State},
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list)).routes(routes!(update, remove))
}

#[derive(Serialize, ToSchema)]
struct MemberList {
    members: Vec<Member>,
}

#[derive(Serialize, ToSchema)]
struct OneMember {
    member: Member,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct MemberChanges {
    role: Role,
}

/// List members
#[utoipa::path(
    get, path = "/api/v1/organizations/{organization_id}/members", operation_id = "listMembers", tag = "Organisations", security(("session" = [])),
    params(("organization_id" = Uuid, Path)),
    responses((status = 200, description = "By address.", body = MemberList)),
)]
async fn list(state: State, access: Access) -> Result<Json<MemberList>> {
    Ok(Json(MemberList { members: members::list(state.db(), access.organization).await? }))
}

/// Change a member's role
///
/// An owner who gets another role loses their open invitations.
#[utoipa::path(
    patch, path = "/api/v1/organizations/{organization_id}/members/{user_id}", operation_id = "updateMember", tag = "Organisations", security(("session" = [])),
    params(("organization_id" = Uuid, Path), ("user_id" = Uuid, Path)),
    request_body = MemberChanges,
    responses((status = 200, description = "The member.", body = OneMember)),
)]
async fn update(
    state: State,
    access: Access<Owner>,
    Param((_, user)): Param<(String, Uuid)>,
    JsonBody(MemberChanges { role }): JsonBody<MemberChanges>,
) -> Result<Json<OneMember>> {
    Ok(Json(OneMember { member: members::set_role(state.db(), &access, user, role).await? }))
}

/// Remove a member
///
/// Anyone may leave, but for the last owner.
#[utoipa::path(
    delete, path = "/api/v1/organizations/{organization_id}/members/{user_id}", operation_id = "removeMember", tag = "Organisations", security(("session" = [])),
    params(("organization_id" = Uuid, Path), ("user_id" = Uuid, Path)),
    responses((status = 200, description = "They have no access any more, and their open invitations are void.", body = Deleted)),
)]
async fn remove(state: State, access: Access, Param((_, user)): Param<(String, Uuid)>) -> Result<Json<Deleted>> {
    match access.user.as_ref().filter(|caller| caller.id == user) {
        Some(caller) => members::leave(state.db(), access.organization, caller).await?,
        None => members::remove(state.db(), &*access.require::<Owner>()?, user).await?,
    }
    Ok(Json(Deleted { deleted: true }))
}
