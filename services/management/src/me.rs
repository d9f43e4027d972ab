//! The signed-in account's own profile.

use axum::Json;
use notahuman_common::{
    Core, Result,
    accounts::User,
    http::{Call, present},
};
use notahuman_protocol::text::{Label, non_empty};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::{Routes, State};

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct Profile {
    pub display_name: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ProfileChanges {
    #[serde(default, deserialize_with = "present")]
    pub display_name: Option<Option<Label>>,
}

pub async fn profile(core: &Core, user: &User) -> Result<Profile> {
    Ok(sqlx::query_as("select display_name from users where id = $1").bind(user.id).fetch_one(&core.db).await?)
}

pub async fn update(core: &Core, user: &User, changes: ProfileChanges) -> Result<Profile> {
    let Some(name) = changes.display_name else { return profile(core, user).await };
    let update = sqlx::query_as("update users set display_name = $2 where id = $1 returning display_name");
    Ok(update.bind(user.id).bind(non_empty(name)).fetch_one(&core.db).await?)
}

pub(crate) fn routes() -> Routes {
    Routes::new().routes(routes!(get_me, update_me))
}

#[derive(Serialize, ToSchema)]
struct Me {
    user: User,
    profile: Profile,
}

/// Read the account
#[utoipa::path(
    get, path = "/api/v1/me", operation_id = "getMe", tag = "Accounts", security(("session" = [])),
    responses((status = 200, description = "The account.", body = Me)),
)]
async fn get_me(state: State, user: User) -> Result<Json<Me>> {
    Ok(Json(Me { profile: profile(&state, &user).await?, user }))
}

/// Change the profile
#[utoipa::path(
    patch, path = "/api/v1/me", operation_id = "updateMe", tag = "Accounts", security(("session" = [])),
    request_body = Option<ProfileChanges>,
    responses((status = 200, description = "The account.", body = Me)),
)]
async fn update_me(state: State, user: User, call: Call) -> Result<Json<Me>> {
    Ok(Json(Me { profile: update(&state, &user, call.json()?).await?, user }))
}
