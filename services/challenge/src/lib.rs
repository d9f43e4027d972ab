//! The challenge service: sites create challenges here, and agents and widgets read them.

mod create;
mod pages;
mod published;
mod read;
mod state;
mod waiters;

use std::sync::Arc;

use axum::routing::get;
use notahuman_common::http::ServiceRoutes;
use utoipa_axum::{router::OpenApiRouter, routes};

pub use state::ChallengeService;

pub fn routes() -> ServiceRoutes<Arc<ChallengeService>> {
    ServiceRoutes {
        with_cors: OpenApiRouter::new()
            .routes(routes!(create::create))
            .routes(routes!(read::read))
            .routes(routes!(read::follow_link))
            .routes(routes!(published::directory)),
        without_cors: OpenApiRouter::new()
            .route("/widget.js", get(pages::widget))
            .route("/llms.txt", get(pages::instructions)),
    }
}
