//! Domains, and the parts of an agent's page that say how it is known.

pub mod agent;
mod domains;

use axum::routing::get;

use crate::state::Routes;

pub fn routes() -> Routes {
    Routes::new().route("/domains", get(domains::show).post(domains::act))
}
