//! The challenge service: sites create challenges here, and agents and widgets read them.

mod create;
mod pages;
mod read;
mod waiters;

use std::sync::Arc;

use axum::routing::get;
use notahuman_common::{Core, service_state};
use utoipa_axum::{router::OpenApiRouter, routes};

pub struct Challenges {
    core: Arc<Core>,
    waiters: waiters::Waiters,
}
service_state!(Challenges);

impl Challenges {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self { core, waiters: waiters::Waiters::new() })
    }

    /// Wakes long polls as their challenges are settled. Never returns.
    pub async fn listen(&self) {
        self.waiters.listen(&self.redis).await;
    }
}

pub fn routes() -> OpenApiRouter<Arc<Challenges>> {
    OpenApiRouter::new()
        .routes(routes!(create::create))
        .routes(routes!(read::read))
        .routes(routes!(read::follow_link))
        .route("/widget.js", get(pages::widget))
        .route("/llms.txt", get(pages::instructions))
}
