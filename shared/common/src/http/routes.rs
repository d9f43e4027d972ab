//! How a service declares its routes, and the layers that each route gets.

use std::{any::Any, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderName, Method, StatusCode, header},
    middleware::from_fn_with_state,
    response::{IntoResponse, Response},
};
use notahuman_protocol::Code;
use tower::ServiceBuilder;
use tower_http::{
    catch_panic::CatchPanicLayer,
    cors::{self, CorsLayer},
};
use utoipa::openapi::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use super::{LoadGuard, MAX_BODY, overload};
use crate::Error;

pub struct ServiceRoutes<S> {
    /// What any web page may call, with no credentials.
    pub with_cors: OpenApiRouter<S>,
    pub without_cors: OpenApiRouter<S>,
}

impl<S: Clone + Send + Sync + 'static> ServiceRoutes<S> {
    pub fn into_openapi(self) -> OpenApi {
        self.with_cors.merge(self.without_cors).into_openapi()
    }

    pub fn into_router(self, state: S, guard: &Arc<LoadGuard>) -> Router {
        let router = |routes: OpenApiRouter<S>| {
            let routes = Router::from(routes).method_not_allowed_fallback(async || Error::from(Code::MethodNotAllowed));
            routes.with_state(state.clone())
        };
        add_layers(router(self.with_cors), router(self.without_cors), guard)
    }
}

fn add_layers(with_cors: Router, without_cors: Router, guard: &Arc<LoadGuard>) -> Router {
    let guarded = ServiceBuilder::new()
        .layer(from_fn_with_state(guard.clone(), overload::limit))
        .layer(CatchPanicLayer::custom(after_panic))
        .layer(DefaultBodyLimit::max(MAX_BODY));
    // CORS is outermost, so that a page can read why it was shed.
    let open = ServiceBuilder::new().map_response(empty_preflight).layer(any_origin()).layer(guarded.clone());
    with_cors.layer(open).merge(without_cors.layer(guarded))
}

fn after_panic(_: Box<dyn Any + Send>) -> Response {
    Error::unavailable("server", "a handler panicked").into_response()
}

fn any_origin() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(cors::Any)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(["content-type", "x-request-id", "traceparent", "tracestate"].map(HeaderName::from_static))
        .expose_headers(["date", "retry-after", "x-request-id"].map(HeaderName::from_static))
        .max_age(Duration::from_secs(86_400))
        .vary([])
}

/// The protocol has 204 where the library says 200.
fn empty_preflight(mut response: Response) -> Response {
    if response.headers().contains_key(header::ACCESS_CONTROL_ALLOW_METHODS) {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    response
}
