//! The events service: it projects the stream into Postgres, and lists what is there.

mod api;
mod projection;
mod store;

use std::sync::Arc;

use notahuman_common::{Core, service_state};
pub use projection::Projection;
use utoipa_axum::{router::OpenApiRouter, routes};

pub struct Events {
    core: Arc<Core>,
}
service_state!(Events);

impl Events {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self { core })
    }
}

pub fn routes() -> OpenApiRouter<Arc<Events>> {
    OpenApiRouter::new().routes(routes!(api::events)).routes(routes!(api::dashboard))
}
