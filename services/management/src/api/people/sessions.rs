//! The account's sessions.

use axum::Json;
use notahuman_accounts::{
    User,
    sessions::list::{self, ListedSession},
};
use notahuman_common::{
    Result,
    http::{Call, NoBody, Param},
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
    Routes::new().routes(routes!(list_sessions)).routes(routes!(end_session))
}

#[derive(Serialize, ToSchema)]
struct SessionList {
    sessions: Vec<ListedSession>,
}

/// List the account's sessions
#[utoipa::path(
    get, path = "/api/v1/me/sessions", operation_id = "listSessions", tag = "Accounts", security(("session" = [])),
    responses((status = 200, description = "This one first, and then the latest in use.", body = SessionList)),
)]
async fn list_sessions(state: State, user: User, call: Call) -> Result<Json<SessionList>> {
    Ok(Json(SessionList { sessions: list::list(&state.accounts, &user, &call.bearer()?).await? }))
}

/// End a session
#[utoipa::path(
    delete, path = "/api/v1/me/sessions/{session_id}", operation_id = "endSession", tag = "Accounts", security(("session" = [])),
    params(("session_id" = Uuid, Path)),
    responses((status = 200, description = "It has ended, on every replica.", body = Deleted)),
)]
async fn end_session(state: State, user: User, Param(id): Param<Uuid>, _: NoBody) -> Result<Json<Deleted>> {
    list::end(&state.accounts, &user, id).await?;
    Ok(Json(Deleted { deleted: true }))
}
