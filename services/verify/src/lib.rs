//! The verify service: it judges proofs, applies the site's policy and issues tokens.

mod directories;
mod prove;
mod providers;
mod registration;
mod settle;
mod simulate;

use std::sync::Arc;

use notahuman_common::{Core, keys::Keys, service_state};
use notahuman_protocol::Origin;
use utoipa_axum::{router::OpenApiRouter, routes};

pub struct Verify {
    core: Arc<Core>,
    keys: Arc<Keys>,
    directories: Arc<directories::Directories>,
}
service_state!(Verify);

impl Verify {
    /// `outbound_allow` lists the origins that key directories may use although the guards would refuse them.
    pub fn new(core: Arc<Core>, keys: Arc<Keys>, outbound_allow: Vec<Origin>) -> Arc<Self> {
        Arc::new(Self { directories: directories::Directories::new(core.clone(), outbound_allow), core, keys })
    }
}

pub fn routes() -> OpenApiRouter<Arc<Verify>> {
    OpenApiRouter::new()
        .routes(routes!(prove::prove))
        .routes(routes!(prove::prove_at, prove::visit))
        .routes(routes!(simulate::simulate))
}
