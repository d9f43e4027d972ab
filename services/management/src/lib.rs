//! The management service: the API and the dashboard for accounts and organisations, and for the sites, agents and keys that they own.

mod api;
mod background;
pub mod erasure;
mod invite;
mod lookups;
mod pages;
mod preview;
pub mod proxies;
mod state;

use std::sync::Arc;

pub use api::shape_auth_errors;
pub use lookups::Lookups;
use notahuman_common::http::ServiceRoutes;
pub use state::ManagementService;
use utoipa_axum::router::OpenApiRouter;

/// `builtin_auth` is off where Supabase has the accounts.
pub fn routes(builtin_auth: bool) -> ServiceRoutes<Arc<ManagementService>> {
    ServiceRoutes { with_cors: OpenApiRouter::new(), without_cors: api::routes(builtin_auth).merge(pages::routes()) }
}
