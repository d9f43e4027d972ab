//! The dashboard. Its pages call the same functions as the API, so they hold no rules of their own.
//!
//! A page's forms post to the page's own URL, with `do` naming the action. Success redirects; a refusal shows the
//! page again, with what was typed.

mod account;
mod agents;
mod assets;
mod blocks;
mod cookies;
mod entrance;
mod events;
mod export;
mod form;
mod gate;
mod identity;
mod managed;
mod member;
mod names;
mod onward;
mod origins;
mod overview;
mod people;
mod place;
mod playground;
mod policy;
mod progress;
mod reasons;
mod reference;
mod shown_to;
mod sites;
mod teams;
mod transfer;
mod usage;
mod view;
mod visit;
mod visitors;

use axum::routing::get;
use member::{Member, SignedIn};
use view::Page;
use visit::{Flash, Id, Visit};

use crate::state::Routes;

pub fn routes() -> Routes {
    Routes::new()
        .route("/", get(overview::show))
        .route("/signin", get(entrance::show).post(entrance::sign_in))
        .route("/signup", get(entrance::show).post(entrance::sign_up))
        .route("/confirmed", get(entrance::confirmed))
        .route("/account", get(account::show).post(account::act))
        .route("/sites", get(sites::list).post(sites::create))
        .route("/sites/{site_id}", get(sites::show).post(sites::act))
        .route("/sites/{site_id}/policy", get(policy::show).post(policy::act))
        .route("/agents", get(agents::list).post(agents::create))
        .route("/agents/{agent_id}", get(agents::show).post(agents::act))
        .route("/events", get(events::show).post(events::act))
        .route("/visitor", get(visitors::show).post(visitors::act))
        .route("/events.csv", get(export::csv))
        .route("/playground", get(playground::show).post(playground::act))
        .route("/reference", get(reference::show))
        .merge(teams::routes())
        .merge(identity::routes())
        .merge(people::routes())
        .route_layer(axum::middleware::from_fn(cookies::send))
        .route("/assets/{name}", get(assets::serve))
}
