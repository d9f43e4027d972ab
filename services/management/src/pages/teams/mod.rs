//! The pages of organisations: members, invitations, API keys, webhooks and the audit log.

mod api_keys;
mod audit;
mod invitation;
mod members;
mod organizations;
mod webhooks;

use axum::routing::get;

use crate::state::Routes;

pub fn routes() -> Routes {
    Routes::new()
        .route("/organizations", get(organizations::show).post(organizations::act))
        .route("/invitation", get(invitation::show).post(invitation::accept))
        .route("/team", get(members::show).post(members::act))
        .route("/team/keys", get(api_keys::show).post(api_keys::act))
        .route("/team/webhooks", get(webhooks::list).post(webhooks::create))
        .route("/team/webhooks/{webhook_id}", get(webhooks::show).post(webhooks::act))
        .route("/audit", get(audit::show))
        .route("/audit/{entry_id}", get(audit::show_entry).post(audit::restore))
        .route("/audit.csv", get(audit::csv))
}
