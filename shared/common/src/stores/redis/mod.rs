//! Redis's commands and scripts, whatever its topology.

mod connections;
mod fitness;
mod history;
mod sentinel;
mod url;

use std::borrow::Borrow;

use connections::{Connection, RedisConnections};
use notahuman_protocol::Timestamp;
use redis::{Cmd, ErrorKind, FromRedisValue, Pipeline, RedisError, RedisResult, ServerErrorKind, aio::PubSub};
use tracing::{Instrument, Span};
pub use url::RedisUrl;

use crate::telemetry;

/// Keys that must change together share one of this many hash tags, and so one slot of a cluster.
pub const SHARDS: usize = 16;
/// Defines `history()`, `memory()` and the thresholds of memory, for the scripts that follow it.
pub const LUA_PRELUDE: &str = include_str!("prelude.lua");

pub fn shard_key(shard: usize, name: &str) -> String {
    const TAGS: [&str; SHARDS] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15"];
    ["nh:{", TAGS[shard], "}:", name].concat()
}

/// The span of one call to Redis.
pub fn redis_span(name: &'static str) -> Span {
    tracing::info_span!("redis", otel.name = name, otel.kind = "client", db.system.name = "redis")
}

/// A Lua script, sent by its hash once Redis knows it.
pub struct Script {
    name: &'static str,
    source: String,
    hash: String,
}

impl Script {
    pub fn new(name: &'static str, parts: &[&str]) -> Self {
        let source = parts.concat();
        Self { name, hash: redis::Script::new(&source).get_hash().to_owned(), source }
    }
}

#[derive(Clone)]
pub struct Redis(RedisConnections);

impl Redis {
    pub fn new(url: RedisUrl) -> Self {
        Self(RedisConnections::new(url))
    }

    pub async fn command<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        self.query(|| command).await
    }

    /// `make` is called once there is a connection.
    async fn query<T: FromRedisValue, C: Borrow<Cmd>>(&self, make: impl Fn() -> C) -> RedisResult<T> {
        let request = |connection| {
            let command = make();
            async move {
                match connection {
                    Connection::Node(mut node) => command.borrow().query_async(&mut node).await,
                    Connection::Cluster(mut cluster) => command.borrow().query_async(&mut cluster).await,
                }
            }
        };
        self.0.send(request).await
    }

    /// Runs commands whose keys are all in one slot.
    pub async fn pipeline<T: FromRedisValue>(&self, pipeline: &Pipeline) -> RedisResult<T> {
        self.0
            .send(|connection| async move {
                match connection {
                    Connection::Node(mut node) => pipeline.query_async(&mut node).await,
                    Connection::Cluster(mut cluster) => pipeline.query_async(&mut cluster).await,
                }
            })
            .await
    }

    /// Runs a script on `keys`, which are all in one slot; `arguments` appends the rest, once there is a connection.
    pub async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[&str],
        arguments: impl Fn(&mut Cmd) -> &mut Cmd,
    ) -> RedisResult<T> {
        let call = |verb: &str, code: &str| {
            let mut command = Cmd::with_capacity(16, 1024);
            arguments(command.arg(verb).arg(code).arg(keys.len()).arg(keys));
            command
        };
        let run = async {
            let mut answer = self.query(|| call("EVALSHA", &script.hash)).await;
            if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::Server(ServerErrorKind::NoScript)) {
                answer = self.query(|| call("EVAL", &script.source)).await;
            }
            answer.inspect_err(|_| telemetry::mark_failed())
        };
        run.instrument(redis_span(script.name)).await
    }

    /// When Sentinel last sent this process from one master to another.
    pub fn moved_at(&self) -> Option<Timestamp> {
        self.0.moved_at()
    }

    pub async fn ping(&self) -> RedisResult<()> {
        self.command(redis::cmd("EXISTS").arg("nh:ping")).await
    }

    /// A connection of its own, for subscribing.
    pub async fn pubsub(&self) -> RedisResult<PubSub> {
        self.0.dial_subscriber().await
    }

    fn is_cluster(&self) -> bool {
        self.0.is_cluster()
    }
}

/// Whether Redis is away or refuses work. Otherwise a script raised an error, or a key or an answer has the wrong type.
pub fn is_outage(error: &RedisError) -> bool {
    let is_bug = |(_, error): &(usize, redis::ServerError)| {
        error.code() == "WRONGTYPE" || error.details().is_some_and(|details| details.starts_with("user_script:"))
    };
    match error.clone().into_server_errors() {
        Some(errors) => !errors.iter().any(is_bug),
        None => error.kind() != ErrorKind::UnexpectedReturnType,
    }
}
