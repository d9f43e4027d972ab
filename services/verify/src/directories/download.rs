//! Downloading a key directory.

use std::time::Duration;

use notahuman_common::{
    outbound::{describe, read_body},
    telemetry,
};
use reqwest::{RequestBuilder, StatusCode, header};
use tracing::instrument;

const ACCEPT: &str = "application/http-message-signatures-directory+json, application/json";
const MAX_BYTES: usize = 64_000;
const DEFAULT_MAX_AGE: Duration = Duration::from_secs(300);

#[derive(Debug, Clone)]
pub struct Failure {
    pub why: String,
    pub status: Option<StatusCode>,
}

impl Failure {
    /// The server says that there is no such directory, which is an answer and not an outage.
    pub fn is_gone(&self) -> bool {
        matches!(self.status, Some(StatusCode::NOT_FOUND | StatusCode::GONE))
    }

    /// The server says to come back later.
    pub fn is_busy(&self) -> bool {
        matches!(self.status, Some(StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE))
    }
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self { why, status: None }
    }
}

/// The body, and how long it may be cached.
#[instrument(name = "directory.fetch", skip_all, fields(otel.kind = "client", http.request.method = "GET"))]
pub async fn fetch(request: RequestBuilder) -> Result<(Vec<u8>, Duration), Failure> {
    let download = async {
        let mut response = request.header(header::ACCEPT, ACCEPT).send().await.map_err(|error| describe(&error))?;
        match response.status() {
            StatusCode::OK => {}
            status if status.is_redirection() => {
                return Err("it redirects, and redirects are not followed".to_owned().into());
            }
            status => return Err(Failure { why: format!("it answered {status}"), status: Some(status) }),
        }
        let body = read_body(&mut response, MAX_BYTES).await?;
        let caching = response.headers().get(header::CACHE_CONTROL).and_then(|value| value.to_str().ok());
        Ok((body, caching.and_then(max_age).unwrap_or(DEFAULT_MAX_AGE)))
    };
    download.await.inspect_err(|_| telemetry::mark_failed())
}

fn max_age(cache_control: &str) -> Option<Duration> {
    let seconds = |directive: &str| match directive.trim() {
        "no-store" | "no-cache" => Some(0),
        other => other.strip_prefix("max-age=")?.parse().ok(),
    };
    cache_control.to_ascii_lowercase().split(',').filter_map(seconds).min().map(Duration::from_secs)
}
