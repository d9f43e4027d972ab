//! Spans. They go straight to OpenTelemetry, so that a request that is not sampled makes none below its root.

use std::{collections::HashMap, sync::OnceLock};

use futures_util::FutureExt as _;
use opentelemetry::{
    Context, KeyValue,
    context::FutureExt as _,
    propagation::TextMapPropagator,
    trace::{Span, SpanKind, Status, TraceContextExt, Tracer},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracer};

/// Set once at start, if traces are exported.
pub static TRACER: OnceLock<SdkTracer> = OnceLock::new();

#[derive(Clone, Copy)]
pub enum Peer {
    Redis,
    Postgres,
    Http,
}

pub trait Traced<T, E>: Future<Output = Result<T, E>> + Sized {
    /// Runs this call to `peer` in a span, if the current request is sampled.
    fn traced(self, peer: Peer, name: &'static str) -> impl Future<Output = Result<T, E>> {
        let tracer = TRACER.get().filter(|_| Context::map_current(|context| context.span().is_recording()));
        let span = tracer.map(|tracer| {
            let system = match peer {
                Peer::Redis => KeyValue::new("db.system.name", "redis"),
                Peer::Postgres => KeyValue::new("db.system.name", "postgresql"),
                Peer::Http => KeyValue::new("http.request.method", "GET"),
            };
            Box::new(tracer.span_builder(name).with_kind(SpanKind::Client).with_attributes([system]).start(tracer))
        });
        self.inspect(|outcome| {
            if let (Some(mut span), Err(_)) = (span, outcome) {
                span.set_status(Status::error(""));
            }
        })
    }
}

impl<T, E, F: Future<Output = Result<T, E>>> Traced<T, E> for F {}

/// Starts a span below the one that `traceparent` names, or a new trace. It ends when the context is dropped.
pub fn start(name: &'static str, kind: SpanKind, traceparent: Option<&str>) -> Option<Context> {
    let tracer = TRACER.get()?;
    let parent = traceparent.map_or_else(Context::new, |header| {
        let carrier = HashMap::from([("traceparent".to_owned(), header.to_owned())]);
        TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier)
    });
    let span = tracer.span_builder(name).with_kind(kind).start_with_context(tracer, &parent);
    Some(parent.with_span(span))
}

/// Runs `work` with `context` as the current one.
pub fn within<F: Future>(context: Option<Context>, work: F) -> impl Future<Output = F::Output> {
    match context {
        Some(context) => work.with_context(context).left_future(),
        None => work.right_future(),
    }
}

/// The W3C header for the current span, if it is sampled.
pub fn traceparent() -> Option<String> {
    TRACER.get()?;
    Context::map_current(|context| {
        let span = context.span();
        let span = span.span_context();
        span.is_sampled().then(|| format!("00-{}-{}-01", span.trace_id(), span.span_id()))
    })
}

pub fn trace_id() -> Option<String> {
    Context::map_current(|context| {
        context.has_active_span().then(|| context.span().span_context().trace_id().to_string())
    })
}

/// The current context, for handing to another task.
pub fn current() -> Option<Context> {
    TRACER.get().map(|_| Context::current())
}
