//! Redis, whatever its topology, through one multiplexed connection for each thread.

use std::{
    sync::{Arc, LazyLock, Once, Weak},
    time::{Duration, Instant},
};

use crate::telemetry::{Peer, Traced};
use parking_lot::RwLock;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, ErrorKind, FromRedisValue, Pipeline, RedisError, RedisResult,
    ServerErrorKind,
    aio::{MultiplexedConnection, PubSub},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
};

use thread_local::ThreadLocal;

use super::{RedisUrl, batch::Batched, sentinel::find_master};

const TIMEOUT: Duration = Duration::from_secs(1);
/// How long a failure to connect answers for everyone, so that an outage is not met with a storm of dials.
const REDIAL_AFTER: Duration = Duration::from_millis(100);

/// A Lua script, sent by its hash once Redis knows it.
pub struct Script {
    name: &'static str,
    source: &'static str,
    hash: String,
}

impl Script {
    pub fn new(name: &'static str, source: &'static str) -> Self {
        Self { name, source, hash: redis::Script::new(source).get_hash().to_owned() }
    }
}

#[derive(Clone)]
enum Connection {
    Node(Batched),
    Cluster(ClusterConnection),
}

/// The library's `ConnectionManager` stays on a frozen or demoted primary. This drops the connection instead.
#[derive(Clone)]
pub struct Redis(Arc<Shared>);

struct Shared {
    url: RedisUrl,
    lines: ThreadLocal<Line>,
    follower: Once,
}

struct Dialled {
    connection: Connection,
    /// Where the sentinels sent it.
    master: Option<ConnectionInfo>,
}

#[derive(Default)]
struct Line {
    current: RwLock<Option<Arc<Dialled>>>,
    last_dial_failure: tokio::sync::Mutex<Option<(Instant, RedisError)>>,
}

impl Redis {
    pub fn new(url: RedisUrl) -> Self {
        Self(Arc::new(Shared { url, lines: ThreadLocal::new(), follower: Once::new() }))
    }

    pub async fn command<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        self.send(|connection| async move {
            match connection {
                Connection::Node(mut node) => command.query_async(&mut node).await,
                Connection::Cluster(mut cluster) => Box::pin(command.query_async(&mut cluster)).await,
            }
        })
        .await
    }

    /// Runs commands whose keys are all in one slot.
    pub async fn pipeline<T: FromRedisValue>(&self, pipeline: &Pipeline) -> RedisResult<T> {
        self.send(|connection| async move {
            match connection {
                Connection::Node(mut node) => pipeline.query_async(&mut node).await,
                Connection::Cluster(mut cluster) => Box::pin(pipeline.query_async(&mut cluster)).await,
            }
        })
        .await
    }

    /// Runs a script on `keys`, which are all in one slot; `arguments` appends the rest.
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
        async {
            match self.command(&call("EVALSHA", &script.hash)).await {
                Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                    Box::pin(self.command(&call("EVAL", script.source))).await
                }
                answer => answer,
            }
        }
        .traced(Peer::Redis, script.name)
        .await
    }

    pub async fn ping(&self) -> RedisResult<()> {
        self.command(redis::cmd("EXISTS").arg("nh:ping")).await
    }

    /// A connection of its own, for subscribing. In a cluster, any node hears what every node publishes.
    pub async fn pubsub(&self) -> RedisResult<PubSub> {
        let dial = async {
            let node = match &self.0.url {
                RedisUrl::Cluster(nodes) => nodes[rand::random_range(0..nodes.len())].clone(),
                RedisUrl::Single(node) => node.clone(),
                RedisUrl::Sentinel { sentinels, master } => find_master(sentinels, master).await?,
            };
            Client::open(node)?.get_async_pubsub().await
        };
        in_time(dial).await
    }

    /// `Ok(Err(why))` if this Redis cannot keep the promises.
    pub async fn check_fitness(&self) -> RedisResult<Result<(), String>> {
        static PROBE: LazyLock<Script> = LazyLock::new(|| Script::new("probe", include_str!("probe.lua")));
        // Every shard is asked, which reaches every master of a cluster that holds any of our data.
        for shard in 0..crate::live::SHARDS {
            let complaint: Option<String> = self.run(&PROBE, &[&crate::live::outbox_key(shard)], |c| c).await?;
            if let Some(complaint) = complaint {
                return Ok(Err(complaint));
            }
        }
        Ok(Ok(()))
    }

    async fn send<T, F>(&self, request: impl FnOnce(Connection) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let line = self.0.lines.get_or_default();
        let current = line.current.read().clone();
        let dialled = match current {
            Some(dialled) => dialled,
            None => Box::pin(self.reconnect(line)).await?,
        };
        let answer = in_time(request(dialled.connection.clone())).await;
        if answer.as_ref().is_err_and(|error| dialled.connection.is_broken_by(error)) {
            self.hang_up(&dialled);
        }
        answer
    }

    async fn reconnect(&self, line: &Line) -> RedisResult<Arc<Dialled>> {
        let mut last_failure = line.last_dial_failure.lock().await;
        if let Some(connection) = line.current.read().clone() {
            return Ok(connection);
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| at.elapsed() < REDIAL_AFTER) {
            return Err(error.clone());
        }
        let dialled = in_time(self.dial()).await;
        let connection = dialled.inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))?;
        Ok(line.current.write().insert(connection).clone())
    }

    /// Drops every thread's connection, or one that is idle would fail a request long after Redis was back.
    fn hang_up(&self, broken: &Arc<Dialled>) {
        if self.connections().any(|current| Arc::ptr_eq(&current, broken)) {
            self.0.lines.iter().for_each(|line| *line.current.write() = None);
        }
    }

    fn connections(&self) -> impl Iterator<Item = Arc<Dialled>> {
        self.0.lines.iter().filter_map(|line| line.current.read().clone())
    }

    /// A master that was only cut off goes on answering for some ten seconds after the sentinels have replaced it.
    async fn follow_sentinels(shared: Weak<Shared>) -> Option<()> {
        loop {
            tokio::time::sleep(TIMEOUT).await;
            let this = Self(shared.upgrade()?);
            let RedisUrl::Sentinel { sentinels, master } = &this.0.url else { return None };
            let Ok(named) = in_time(find_master(sentinels, master)).await else { continue };
            let is_astray =
                |dialled: &Arc<Dialled>| dialled.master.as_ref().is_some_and(|own| own.addr() != named.addr());
            this.connections().filter(is_astray).for_each(|astray| this.hang_up(&astray));
        }
    }

    async fn dial(&self) -> RedisResult<Arc<Dialled>> {
        let mut master = None;
        let connection = match &self.0.url {
            RedisUrl::Single(node) => Connection::Node(Batched::new(dial_node(node).await?)),
            RedisUrl::Sentinel { sentinels, master: name } => {
                self.0.follower.call_once(|| drop(tokio::spawn(Self::follow_sentinels(Arc::downgrade(&self.0)))));
                // While sentinels disagree the threads stay together, so that the relay reads where the others write.
                let named = find_master(sentinels, name).await?;
                let node = self.connections().find_map(|dialled| dialled.master.clone()).unwrap_or(named);
                Connection::Node(Batched::new(dial_node(master.insert(node)).await?))
            }
            RedisUrl::Cluster(nodes) => {
                let client = ClusterClient::builder(nodes.clone())
                    .connection_timeout(TIMEOUT / 4)
                    .response_timeout(TIMEOUT / 2)
                    .retries(3)
                    .min_retry_wait(10)
                    .max_retry_wait(50);
                Connection::Cluster(client.build()?.get_async_connection().await?)
            }
        };
        Ok(Arc::new(Dialled { connection, master }))
    }
}

impl Connection {
    fn is_broken_by(&self, error: &RedisError) -> bool {
        // A demoted primary says READONLY, which a script's or a pipeline's error has only in its text.
        let demoted = || matches!(self, Self::Node(_)) && error.to_string().to_ascii_uppercase().contains("READONLY");
        error.is_io_error() || error.is_unrecoverable_error() || demoted()
    }
}

async fn in_time<T>(work: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    tokio::time::timeout(TIMEOUT, work).await.map_err(std::io::Error::from)?
}

pub(super) async fn dial_node(node: &ConnectionInfo) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let node = node.clone().set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true));
    Client::open(node)?.get_multiplexed_async_connection_with_config(&config).await
}
