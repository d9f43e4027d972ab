//! The outbox: a hash in each shard of Redis, which the script that decides an outcome also writes its event to.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use notahuman_common::{
    Error,
    fair::Tenant,
    stores::{Redis, SHARDS, shard_key},
};
use notahuman_protocol::{
    Code, Mode,
    event::{BUS_VERSION, OAUTH_VERSION, Outcome},
    usage::USAGE_VERSION,
    verification::Method,
};
use redis::Cmd;
use tokio::sync::Notify;

/// Defines `queue_event()`, for a script that has [`Outbox::keys`] after its first key, and begins its arguments with
/// [`Outbox::arguments`].
pub const LUA: &str = include_str!("outbox.lua");

/// What the outbox carries. Each has hashes and a message format of its own, so that a replica leaves alone what it does
/// not know.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cargo {
    Events,
    Usage,
    OauthEvents,
    OauthUsage,
}

impl Cargo {
    pub(crate) const ALL: [Self; 4] = [Self::Events, Self::Usage, Self::OauthEvents, Self::OauthUsage];

    pub fn of_event(method: Method) -> Self {
        if method == Method::OauthAssertion { Self::OauthEvents } else { Self::Events }
    }

    pub(crate) fn of_tally(method: Option<Method>) -> Self {
        if method == Some(Method::OauthAssertion) { Self::OauthUsage } else { Self::Usage }
    }

    pub(crate) fn is_events(self) -> bool {
        matches!(self, Self::Events | Self::OauthEvents)
    }

    pub fn key(self, shard: usize) -> String {
        shard_key(shard, ["outbox", "usage", "oauth-outbox", "oauth-usage"][self as usize])
    }

    /// A message on the bus, up to its first item.
    pub(crate) fn message_start(self) -> String {
        let version = [BUS_VERSION, USAGE_VERSION, OAUTH_VERSION, OAUTH_VERSION][self as usize];
        let list = if self.is_events() { "events" } else { "usage" };
        format!(r#"{{"version":{version},"{list}":["#)
    }
}

pub struct Outbox {
    pub(crate) redis: Redis,
    backlog_per_shard: u64,
    /// The shards that this process has queued something in, and its relay has yet to read.
    unread: [[AtomicBool; SHARDS]; Cargo::ALL.len()],
    wake_relay: Notify,
}

impl Outbox {
    pub fn new(redis: Redis, max_backlog: u64) -> Self {
        let backlog_per_shard = max_backlog.div_ceil(SHARDS as u64);
        Self { redis, backlog_per_shard, unread: Default::default(), wake_relay: Notify::new() }
    }

    pub fn keys(events: Cargo, shard: usize) -> [String; 2] {
        [events.key(shard), shard_key(shard, if events == Cargo::Events { "queued" } else { "oauth-queued" })]
    }

    /// What appends the arguments that queue `event` at `payer`'s cost.
    pub fn arguments(&self, mut event: Outcome, payer: &Tenant) -> impl Fn(&mut Cmd) -> &mut Cmd + use<> {
        // The script has the last word on the reason, and writes it in.
        let reason = event.failure_reason.take().map_or("", Code::as_str);
        let mut json = Vec::with_capacity(512);
        serde_json::to_writer(&mut json, &event).expect("an event is plain data");
        let (id, most, payer, is_test) =
            (event.id, self.backlog_per_shard, payer.to_string(), event.mode == Mode::Test);
        move |command| command.arg(id.as_str()).arg(&json).arg(reason).arg(most).arg(&payer).arg(is_test)
    }

    /// The error for what `queue_event()` returned, if `word` is one of its words.
    pub fn refusal(word: &str) -> Option<Error> {
        match word {
            "backlog" => Some(Error::unavailable("outbox", "the backlog of events is full")),
            "share" => Some(Error::unavailable("outbox", "a tenant has its share of the backlog of events")),
            _ => None,
        }
    }

    /// Has this process's relay read `shard` soon.
    pub fn mark_unread(&self, cargo: Cargo, shard: usize) {
        if !self.unread[cargo as usize][shard].swap(true, Ordering::AcqRel) {
            self.wake_relay.notify_one();
        }
    }

    /// The shards that were marked since the last call.
    pub(crate) fn take_unread(&self, cargo: Cargo) -> Vec<usize> {
        (0..SHARDS).filter(|shard| self.unread[cargo as usize][*shard].swap(false, Ordering::AcqRel)).collect()
    }

    /// Waits until a shard is marked, or for `timeout`.
    pub(crate) async fn wait_for_events(&self, timeout: Duration) {
        let _ = tokio::time::timeout(timeout, self.wake_relay.notified()).await;
    }
}
