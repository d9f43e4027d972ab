//! Bounds on the requests in progress: how many there are, and how long each may take.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    extract::{FromRequestParts, MatchedPath, Request, State},
    http::request::Parts,
    middleware::Next,
    response::Response,
};
use notahuman_protocol::Code;

use super::{Call, call::Slot};
use crate::{Error, Result, fair::Shares};

/// Every answer comes within 3 s of the request, unless its handler asks for longer.
const DEADLINE: Duration = Duration::from_millis(2500);
/// Long polls aside. More than this would only queue. A network may have a quarter, which is too few to have other
/// networks' requests shed.
const MAX_IN_PROGRESS: usize = 4096;

/// One for a process. It refuses every request until it is opened.
pub struct LoadGuard {
    pub(super) in_progress: Arc<Shares>,
    pub(super) is_verify_behind: AtomicBool,
    is_open: AtomicBool,
}

impl LoadGuard {
    pub fn closed() -> Arc<Self> {
        Arc::new(Self {
            in_progress: Shares::new(MAX_IN_PROGRESS, 25),
            is_verify_behind: false.into(),
            is_open: false.into(),
        })
    }

    pub fn open(&self) {
        self.is_open.store(true, Ordering::Release);
    }

    /// Whether this process, or all of verify, is half full.
    fn is_busy(&self) -> bool {
        self.is_verify_behind.load(Ordering::Relaxed) || self.in_progress.is_half_full()
    }

    pub fn check_open(&self) -> Result<()> {
        if self.is_open.load(Ordering::Acquire) {
            return Ok(());
        }
        Err(Code::ServiceUnavailable.because("The server is waiting for its stores. Try again shortly.").into())
    }
}

/// As a handler's argument, it refuses the request under load, while other routes are still served.
pub struct ShedFirst;

impl<S: Sync> FromRequestParts<S> for ShedFirst {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        if Call::of(&parts.extensions).slot.lock().was_busy { Err(overloaded()) } else { Ok(Self) }
    }
}

fn overloaded() -> Error {
    Error::unavailable("server", "too many requests are in progress")
}

/// `tower-http`'s `TimeoutLayer` would not do: a handler cannot extend it, and its answer has no body.
pub(super) async fn limit(State(guard): State<Arc<LoadGuard>>, request: Request, next: Next) -> Result<Response> {
    let call = Call::of(request.extensions());
    if let Some(route) = request.extensions().get::<MatchedPath>() {
        call.route.get_or_init(|| route.clone());
    }
    guard.check_open()?;
    let share = Some(guard.in_progress.take(call.network.tenant(), 1).ok_or_else(overloaded)?);
    *call.slot.lock() = Slot { _share: share, was_busy: guard.is_busy(), ..Slot::default() };
    let (mut handler, mut allowed) = (pin!(next.run(request)), DEADLINE);
    while !allowed.is_zero() {
        if let Ok(response) = tokio::time::timeout(allowed, &mut handler).await {
            return Ok(response);
        }
        allowed = std::mem::take(&mut call.slot.lock().extra_time);
    }
    Err(Error::unavailable("unknown", "a request ran out of time"))
}
