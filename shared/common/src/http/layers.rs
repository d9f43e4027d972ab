//! What every request passes through before it is routed: its id, common headers, and its span, metric and log line.

use std::{convert::Infallible, time::Instant};

use axum::{
    Router,
    extract::{MatchedPath, Request},
    http::{HeaderName, HeaderValue, StatusCode, header},
    response::Response,
};
use futures_util::{FutureExt, TryFutureExt};
use notahuman_protocol::id;
use tower::{Service, ServiceBuilder};
use tower_http::{
    normalize_path::NormalizePathLayer,
    request_id::{MakeRequestId, PropagateRequestIdLayer, RequestId, SetRequestIdLayer},
    set_header::SetResponseHeaderLayer,
};
use tracing::{Instrument, Span, field::Empty};

use super::call::{Arrival, Call};
use crate::telemetry::{self, ENTRY_POINT};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Something that answers every request.
pub(super) trait App:
    Service<Request, Response = Response, Error = Infallible, Future: Send + 'static> + Clone + Send + Sync + 'static
{
}

impl<S> App for S where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static
{
}

/// All that a process answers.
pub struct Endpoints {
    pub routes: Router,
    /// Has the last word on each answer of `routes`.
    pub shape: fn(&Call, Response) -> Response,
    pub probes: Router,
    pub is_probe: fn(&Request) -> bool,
}

/// Puts the common layers around them.
pub(super) fn app(Endpoints { routes, shape, probes, is_probe }: Endpoints) -> impl App {
    let choose = tower::service_fn(move |request: Request| {
        if is_probe(&request) {
            probes.clone().call(request).left_future()
        } else {
            observe(request, routes.clone(), shape).map(Ok).right_future()
        }
    });
    ServiceBuilder::new()
        .layer(NormalizePathLayer::trim_trailing_slash())
        .map_request(drop_unfit_id)
        .layer(SetRequestIdLayer::new(REQUEST_ID, RandomId))
        .layer(PropagateRequestIdLayer::new(REQUEST_ID))
        .layer(SetResponseHeaderLayer::if_not_present(header::CACHE_CONTROL, HeaderValue::from_static("no-store")))
        .layer(SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")))
        .map_request(attach_call)
        .service(choose)
}

#[derive(Clone)]
struct RandomId;

impl MakeRequestId for RandomId {
    fn make_request_id<B>(&mut self, _: &Request<B>) -> Option<RequestId> {
        HeaderValue::try_from(id::random("req_", 20)).ok().map(RequestId::new)
    }
}

/// The id goes into logs and events, so a caller may choose only a short and plain one.
fn drop_unfit_id(mut request: Request) -> Request {
    let is_fit = |id: &HeaderValue| (1..=128).contains(&id.len()) && id.as_bytes().iter().all(u8::is_ascii_graphic);
    if request.headers().get(REQUEST_ID).is_some_and(|id| !is_fit(id)) {
        request.headers_mut().remove(REQUEST_ID);
    }
    request
}

fn attach_call(request: Request) -> Request {
    let (mut parts, body) = request.into_parts();
    let arrival = parts.extensions.remove::<Arrival>().expect("every request comes from a connection");
    let call = Call::new(&parts, arrival, parts.headers[REQUEST_ID].clone());
    parts.extensions.insert(call);
    Request::from_parts(parts, body)
}

/// `tower-http`'s `TraceLayer` would not do: it has no metric, and names its span before the route is known.
async fn observe(request: Request, mut routes: Router, shape: fn(&Call, Response) -> Response) -> Response {
    let (call, began) = (Call::of(request.extensions()), Instant::now());
    let span = tracing::info_span!(
        target: ENTRY_POINT,
        "request",
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = Empty,
        http.route = Empty,
        http.response.status_code = Empty,
        request.id = call.request_id(),
    );
    if let Some(traceparent) = call.header("traceparent") {
        telemetry::continue_trace(&span, traceparent);
    }
    let answer = routes.call(request).map_ok(|response| shape(&call, response));
    let Ok(response) = telemetry::REQUEST_ID.scope(call.request_id.clone(), answer).instrument(span.clone()).await;
    span.in_scope(|| record(&call, response.status(), began, &span));
    response
}

/// Records the route's pattern and never its path, which may hold a challenge's id.
fn record(call: &Call, status: StatusCode, began: Instant, span: &Span) {
    let (route, took) = (call.route.get().map_or("unmatched", MatchedPath::as_str), began.elapsed());
    let methods = ["GET", "POST", "PATCH", "PUT", "DELETE", "HEAD", "OPTIONS"];
    let method = methods.into_iter().find(|known| call.method == *known).unwrap_or("_OTHER");
    let (pattern, code) = (route.to_owned(), status.as_str().to_owned());
    metrics::histogram!("notahuman_request_seconds", "route" => pattern, "method" => method, "status" => code)
        .record(took);
    tracing::debug!(
        method,
        route,
        status = status.as_u16(),
        ms = took.as_millis() as u64,
        request_id = call.request_id(),
        trace_id = telemetry::trace_id(),
        "request"
    );
    telemetry::rename(format_args!("{method} {route}"));
    span.record("otel.status_code", status.is_server_error().then_some("error"))
        .record("http.request.method", method)
        .record("http.route", route)
        .record("http.response.status_code", i64::from(status.as_u16()));
}
