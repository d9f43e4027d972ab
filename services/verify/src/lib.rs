//! The verify service: it authenticates proofs, applies the site's policy and issues tokens and passes.

mod directories;
mod gate;
mod oauth;
mod passes;
mod proof_schemas;
mod proofs;
mod prove;
mod recent_questions;
mod registration;
mod simulate;
mod state;

use std::sync::Arc;

use axum::routing::{any, get};
use notahuman_common::http::ServiceRoutes;
use utoipa::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};

pub use oauth::shape_oauth_errors;
pub use state::VerifyService;

pub fn routes() -> ServiceRoutes<Arc<VerifyService>> {
    // The gate takes methods that OpenAPI has no name for, so its route and its description are given apart.
    #[derive(OpenApi)]
    #[openapi(paths(gate::gate))]
    struct Gate;

    ServiceRoutes {
        with_cors: OpenApiRouter::new()
            .routes(routes!(simulate::simulate))
            .routes(routes!(passes::buy))
            .routes(routes!(oauth::metadata::server))
            // Where a client that expects OpenID Connect looks.
            .route("/oauth/{site_key}/.well-known/openid-configuration", get(oauth::metadata::server))
            .routes(routes!(oauth::metadata::resource))
            .route(oauth::metadata::RESOURCE_WITH_PATH, get(oauth::metadata::resource)),
        without_cors: OpenApiRouter::with_openapi(Gate::openapi())
            .route("/api/v1/gate/{site_key}", any(gate::gate))
            .route(gate::PATH_FORM, any(gate::gate_by_path))
            .route(&format!("{}/{{*target}}", gate::PATH_FORM), any(gate::gate_by_path))
            .routes(routes!(prove::prove))
            .routes(routes!(prove::prove_at, prove::visit))
            .routes(routes!(oauth::grant::grant))
            .routes(routes!(oauth::introspect::introspect))
            .route("/oauth/{site_key}/authorize", any(oauth::metadata::authorize)),
    }
}
