//! A file embedded in the binary, compressed once.

use std::io::Write;

use axum::{
    body::Bytes,
    http::{StatusCode, header},
    response::{AppendHeaders, IntoResponse, Response},
};
use flate2::{Compression, write::GzEncoder};
use notahuman_common::http::Call;
use notahuman_protocol::{key::base64url, secret::sha256};

pub struct Asset {
    content_type: &'static str,
    plain: Bytes,
    gzipped: Bytes,
    /// Changes with the content.
    pub version: String,
}

impl Asset {
    pub const JS: &str = "text/javascript; charset=utf-8";
    pub const CSS: &str = "text/css; charset=utf-8";

    pub fn new(content_type: &'static str, content: impl Into<Bytes>) -> Self {
        let plain = content.into();
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        let gzipped = encoder.write_all(&plain).and_then(|()| encoder.finish()).expect("writing to memory succeeds");
        Self { content_type, version: base64url(&sha256(&plain)[..9]), plain, gzipped: gzipped.into() }
    }

    /// Cached for five minutes, or for good where the URL ends in `?v=` and this version.
    pub fn respond(&self, call: &Call) -> Response {
        let is_pinned = call.uri.query().and_then(|query| query.strip_prefix("v=")) == Some(&self.version);
        let etag = format!("W/\"{}\"", self.version);
        let headers = [
            (header::CONTENT_TYPE, self.content_type),
            (header::CACHE_CONTROL, if is_pinned { "max-age=31536000, immutable" } else { "max-age=300" }),
            (header::ETAG, &etag),
            (header::VARY, "accept-encoding"),
            // For pages that load the widget as a module, with `integrity`, or under cross-origin isolation.
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
            (header::HeaderName::from_static("cross-origin-resource-policy"), "cross-origin"),
        ];
        if call.header(header::IF_NONE_MATCH).is_some_and(|known| known.contains(&etag)) {
            (StatusCode::NOT_MODIFIED, headers).into_response()
        } else if crate::accepts(call, header::ACCEPT_ENCODING, "gzip") {
            (headers, AppendHeaders([(header::CONTENT_ENCODING, "gzip")]), self.gzipped.clone()).into_response()
        } else {
            (headers, self.plain.clone()).into_response()
        }
    }
}
