//! An OTLP/HTTP receiver that keeps what it is sent.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use notahuman_tests::{Client, Reply, directory::serve, eventually, text};
use reqwest::Method;
use serde_json::Value;

#[derive(Clone, Default)]
pub struct Collector {
    pub url: String,
    exports: Arc<Mutex<Vec<(HeaderMap, Bytes)>>>,
}

#[derive(Debug, Clone)]
pub struct Span {
    pub service: String,
    pub name: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub json: Value,
}

/// The id of the caller's span in every trace that a test begins.
pub const CALLER: &str = "00f067aa0ba902b7";

pub fn trace_id(number: u128) -> String {
    format!("{number:032x}")
}

/// A POST that belongs to this trace.
pub fn traced(client: &Client, trace: &str, is_sampled: bool, path: &str, body: &Value) -> reqwest::RequestBuilder {
    let traceparent = format!("00-{trace}-{CALLER}-0{}", u8::from(is_sampled));
    client.request(Method::POST, path).header("traceparent", traceparent).json(body)
}

/// Sends a request that fails at once, for the sake of its span.
pub async fn poke(client: &Client, trace: &str, is_sampled: bool) {
    Reply::to(traced(client, trace, is_sampled, "verify", &Value::Null)).await.expect(400);
}

impl Collector {
    pub async fn start() -> Self {
        let this = Self::default();
        let exports = this.exports.clone();
        let keep = async move |headers: HeaderMap, body: Bytes| exports.lock().unwrap().push((headers, body));
        Self { url: serve(Router::new().route("/v1/traces", post(keep))).await, ..this }
    }

    /// Sends spans here at once, as JSON, which is what `spans` reads.
    pub fn settings(&self) -> [(&str, &str); 3] {
        [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
            ("OTEL_BSP_SCHEDULE_DELAY", "50"),
        ]
    }

    pub fn exports(&self) -> Vec<(HeaderMap, Bytes)> {
        self.exports.lock().unwrap().clone()
    }

    pub fn spans(&self) -> Vec<Span> {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let mut spans = Vec::new();
        for (_, body) in self.exports() {
            for group in list(&serde_json::from_slice::<Value>(&body).unwrap()["resourceSpans"]) {
                let service = attribute(&group["resource"], "service.name");
                for json in list(&group["scopeSpans"]).iter().flat_map(|scope| list(&scope["spans"])) {
                    let [name, trace, id, parent] =
                        ["name", "traceId", "spanId", "parentSpanId"].map(|f| text(&json[f]));
                    spans.push(Span { service: service.clone(), name, trace, id, parent, json });
                }
            }
        }
        spans
    }

    pub async fn span(&self, trace: &str, name: &str) -> Span {
        let find = async || self.spans().into_iter().find(|span| span.trace == trace && span.name == name);
        eventually(&format!("the span {name} has come"), find).await
    }
}

/// A string attribute of a span or a resource.
pub fn attribute(owner: &Value, key: &str) -> String {
    let found = owner["attributes"].as_array().unwrap().iter().find(|attribute| attribute["key"] == key);
    text(&found.unwrap_or_else(|| panic!("{owner} has no {key}"))["value"]["stringValue"])
}
