//! A request as it was received, for layers and handlers that need more of it than one extractor gives.

use std::{
    convert::Infallible,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::{
    body::Bytes,
    extract::{FromRequestParts, MatchedPath},
    http::{Extensions, HeaderMap, HeaderValue, Method, Uri, header, request::Parts},
};
use notahuman_protocol::{Code, secret::Secret};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};

use super::{parse_form, parse_json};
use crate::{
    Result,
    fair::{Share, Shares},
    network::Network,
};

pub const MAX_BODY: usize = 32_000;

/// Nothing is parsed until asked for, so a handler decides the order of its checks.
#[derive(Clone)]
pub struct Call(Arc<Received>);

pub struct Received {
    pub method: Method,
    /// As it was routed, without any trailing slash.
    pub uri: Uri,
    /// As it was sent, which is what a signature covers.
    pub original_uri: Uri,
    pub headers: HeaderMap,
    pub network: Network,
    pub(super) request_id: HeaderValue,
    /// `None` if it was too large.
    body: Option<Bytes>,
    pub(super) route: OnceLock<MatchedPath>,
    pub(super) slot: Mutex<Slot>,
    permit: OnceCell<OwnedSemaphorePermit>,
}

/// What the connection knows of a request, before any layer has changed it.
#[derive(Clone)]
pub(super) struct Arrival {
    pub network: Network,
    pub uri: Uri,
    pub body: Option<Bytes>,
}

/// A request's place among those in progress, and the time that it has beyond the usual.
#[derive(Default)]
pub(super) struct Slot {
    pub _share: Option<Share>,
    pub extra_time: Duration,
    /// As the request arrived.
    pub was_busy: bool,
}

impl std::ops::Deref for Call {
    type Target = Received;

    fn deref(&self) -> &Received {
        &self.0
    }
}

impl<S: Sync> FromRequestParts<S> for Call {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(&parts.extensions))
    }
}

impl Call {
    pub(super) fn new(parts: &Parts, arrival: Arrival, request_id: HeaderValue) -> Self {
        Self(Arc::new(Received {
            method: parts.method.clone(),
            uri: parts.uri.clone(),
            original_uri: arrival.uri,
            headers: parts.headers.clone(),
            network: arrival.network,
            request_id,
            body: arrival.body,
            route: OnceLock::new(),
            slot: Mutex::default(),
            permit: OnceCell::new(),
        }))
    }

    pub fn of(extensions: &Extensions) -> Self {
        extensions.get::<Self>().expect("every request comes through `app`").clone()
    }

    pub fn request_id(&self) -> &str {
        self.request_id.to_str().unwrap_or_default()
    }

    pub fn header(&self, name: impl header::AsHeaderName) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    /// Whether the content type is `expected`, in any case and with any parameters.
    pub fn is_type(&self, expected: &str) -> bool {
        let media_type = self.header(header::CONTENT_TYPE).and_then(|value| value.split(';').next());
        media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(expected))
    }

    pub fn bearer(&self) -> Result<Secret> {
        let credentials = self.header(header::AUTHORIZATION).and_then(|value| value.trim().split_once(' '));
        let (_, token) = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or(Code::AuthenticationRequired)?;
        Ok(token.to_owned().into())
    }

    pub fn body(&self) -> Result<&[u8]> {
        Ok(self.body.as_deref().ok_or(Code::PayloadTooLarge)?)
    }

    /// The JSON body. No body at all is an empty object, and needs no content type.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        match self.body()? {
            [] => Ok(parse_json(b"{}")?),
            body if self.is_type("application/json") => Ok(parse_json(body)?),
            _ => Err(Code::UnsupportedMediaType.into()),
        }
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(parse_form(self.uri.query().unwrap_or_default().as_bytes())?)
    }

    /// Moves this request to `queue`, where it may wait up to `extra_time` without holding up others. False if its
    /// network has its share of that.
    pub fn wait_in(&self, queue: &Arc<Shares>, extra_time: Duration) -> bool {
        let Some(share) = queue.take(self.network.tenant(), 1) else { return false };
        *self.slot.lock() = Slot { _share: Some(share), extra_time, ..Slot::default() };
        true
    }

    /// Waits for `permit` unless this request has one, and keeps it until the request ends.
    pub async fn hold_permit(&self, permit: impl Future<Output = OwnedSemaphorePermit>) {
        self.permit.get_or_init(|| permit).await;
    }
}
