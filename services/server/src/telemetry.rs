//! Logs, metrics and traces of the process.

use std::{io::IsTerminal, time::Duration};

use anyhow::{Context, bail};
use axum::{Router, routing::get};
use metrics_exporter_prometheus::PrometheusBuilder;
use notahuman_common::telemetry::is_worth_making;
use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tokio::net::TcpListener;
use tracing::{Level, Subscriber};
use tracing_subscriber::{
    Layer,
    filter::{FilterExt, Targets, dynamic_filter_fn, filter_fn},
    fmt,
    prelude::*,
    registry::LookupSpan,
};

use crate::settings::Settings;

const LATENCY_BUCKETS: [f64; 12] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 3.0, 30.0];

/// Sends the last spans when dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    pub fn start(settings: &Settings, service: &str, default_level: &str) -> anyhow::Result<Self> {
        let level = settings.log_level(default_level)?;
        // Libraries log URLs, queries and messages below this level, and those may hold secrets.
        let filter = Targets::new().with_default(level.min(Level::WARN)).with_target("notahuman", level);
        let log = fmt::layer().with_writer(std::io::stderr).with_target(false);
        let log = if std::io::stderr().is_terminal() { log.boxed() } else { log.json().flatten_event(true).boxed() };
        let log = log.with_filter(filter.and(filter_fn(|metadata| metadata.is_event())));
        let provider = export_traces(service).context("the OTEL_… settings are not valid")?;
        // With no collector, this keeps spans from being made at all. A layer's own filter only ignores them.
        let is_exporting = provider.is_some();
        let no_idle_spans = filter_fn(move |metadata| is_exporting || metadata.is_event());
        tracing_subscriber::registry().with(log).with(provider.as_ref().map(span_layer)).with(no_idle_spans).init();
        Ok(Self(provider))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            let _ = provider.shutdown_with_timeout(Duration::from_secs(1));
        }
    }
}

/// Exports our own spans. Log lines stay out of them, as do libraries' spans, which may hold URLs.
fn span_layer<S: Subscriber + for<'a> LookupSpan<'a>>(provider: &SdkTracerProvider) -> impl Layer<S> + use<S> {
    let is_ours = filter_fn(|metadata| metadata.is_span() && metadata.target().starts_with("notahuman"));
    tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("notahuman"))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false)
        .with_filter(is_ours.and(dynamic_filter_fn(|metadata, _| is_worth_making(metadata))))
}

/// Traces are exported if an OTLP endpoint is set. The SDK reads the other `OTEL_*` variables itself.
fn export_traces(service: &str) -> anyhow::Result<Option<SdkTracerProvider>> {
    let variable = |name: &str| std::env::var(name).unwrap_or_default().trim().to_ascii_lowercase();
    let has_endpoint = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        .iter()
        .any(|name| !variable(name).is_empty());
    if !has_endpoint || variable("OTEL_SDK_DISABLED") == "true" || variable("OTEL_TRACES_EXPORTER") == "none" {
        return Ok(None);
    }
    // Left to itself, the exporter would default to JSON, and would send that to a gRPC port without a word.
    let protocols = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"].map(variable);
    let protocol = match protocols.iter().map(String::as_str).find(|name| !name.is_empty()) {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(other) => bail!("the protocol {other} is not supported: use http/protobuf, usually on port 4318"),
    };
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    let mut resource = Resource::builder().with_attribute(version);
    let is_named = variable("OTEL_RESOURCE_ATTRIBUTES").split(',').any(|pair| pair.trim().starts_with("service.name="));
    if !is_named && variable("OTEL_SERVICE_NAME").is_empty() {
        resource = resource.with_service_name(format!("notahuman-{service}"));
    }
    let exporter = SpanExporter::builder().with_http().with_protocol(protocol).build()?;
    let provider = SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build();
    Ok(Some(provider))
}

/// Starts recording metrics. The future serves them, and never returns.
pub fn serve_metrics(listener: TcpListener) -> anyhow::Result<impl Future<Output = ()>> {
    let metrics = PrometheusBuilder::new().set_buckets(&LATENCY_BUCKETS)?.install_recorder()?;
    // An alert cannot see the rise of a counter that first appears at 1.
    metrics::counter!("notahuman_events_set_aside_total").increment(0);
    metrics::counter!("notahuman_webhooks_disabled_total").increment(0);
    for outcome in ["delivered", "failed"] {
        metrics::counter!("notahuman_webhook_attempts_total", "outcome" => outcome).increment(0);
    }
    for outcome in ["sent", "deferred", "refused"] {
        metrics::counter!("notahuman_mail_total", "outcome" => outcome).increment(0);
    }
    let rendered = metrics.clone();
    let routes = Router::new().route("/metrics", get(async move || rendered.render()));
    let upkeep = async move {
        // Samples pile up until they are folded into their buckets, scraped or not.
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            metrics.run_upkeep();
        }
    };
    Ok(async { drop(tokio::join!(axum::serve(listener, routes).into_future(), upkeep)) })
}
