//! Organisations, and what only they have.

mod api_keys;
mod audit;
mod invitations;
mod members;
mod organizations;
mod transfers;
mod webhooks;

use crate::state::Routes;

pub fn routes() -> Routes {
    let parts = [
        members::routes(),
        invitations::routes(),
        transfers::routes(),
        api_keys::routes(),
        audit::routes(),
        webhooks::routes(),
    ];
    parts.into_iter().fold(organizations::routes(), Routes::merge)
}
