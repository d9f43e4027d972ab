//! The JSON API. A route only reads its input, calls one operation, and wraps the answer.

mod agents;
mod auth;
mod identity;
mod keys;
mod me;
mod people;
mod sites;
mod teams;
mod usage;

pub use auth::shape_auth_errors;

use axum::{
    Json,
    http::{HeaderName, header},
};
use notahuman_audit::Author;
use notahuman_protocol::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::state::Routes;

/// How many events the details of a site or an agent list.
const RECENT: Option<i64> = Some(25);

#[derive(Serialize, ToSchema)]
struct Deleted {
    deleted: bool,
}

/// An answer with the `ETag` of its site or agent.
type Tagged<T> = ([(HeaderName, String); 1], Json<T>);

fn tagged<T>(updated_at: Timestamp, body: T) -> Tagged<T> {
    ([(header::ETAG, Author::tag(updated_at))], Json(body))
}

pub fn routes(builtin_auth: bool) -> Routes {
    let parts =
        [sites::routes(), agents::routes(), keys::routes(), usage::routes(), identity::routes(), teams::routes()];
    let routes = parts.into_iter().fold(me::routes().merge(people::routes(builtin_auth)), Routes::merge);
    if builtin_auth { routes.merge(auth::routes()) } else { routes }
}
