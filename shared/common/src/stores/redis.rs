//! One multiplexed connection to Redis, whatever its topology.

use std::{
    sync::{Arc, LazyLock},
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

use super::{RedisUrl, sentinel::find_master};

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
    Node(MultiplexedConnection),
    Cluster(ClusterConnection),
}

/// The library's `ConnectionManager` stays on a frozen or demoted primary. This drops the connection instead.
#[derive(Clone)]
pub struct Redis(Arc<Shared>);

struct Shared {
    url: RedisUrl,
    current: RwLock<Option<Arc<Connection>>>,
    last_dial_failure: tokio::sync::Mutex<Option<(Instant, RedisError)>>,
}

impl Redis {
    pub fn new(url: RedisUrl) -> Self {
        Self(Arc::new(Shared { url, current: RwLock::default(), last_dial_failure: tokio::sync::Mutex::default() }))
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
        let current = self.0.current.read().clone();
        let connection = match current {
            Some(connection) => connection,
            None => Box::pin(self.reconnect()).await?,
        };
        let answer = in_time(request(Connection::clone(&connection))).await;
        if answer.as_ref().is_err_and(|error| connection.is_broken_by(error)) {
            self.hang_up(&connection);
        }
        answer
    }

    async fn reconnect(&self) -> RedisResult<Arc<Connection>> {
        let mut last_failure = self.0.last_dial_failure.lock().await;
        if let Some(connection) = self.0.current.read().clone() {
            return Ok(connection);
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| at.elapsed() < REDIAL_AFTER) {
            return Err(error.clone());
        }
        let dialled = in_time(self.dial()).await;
        let connection = dialled.inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))?;
        Ok(self.0.current.write().insert(connection).clone())
    }

    fn hang_up(&self, connection: &Arc<Connection>) {
        self.0.current.write().take_if(|current| Arc::ptr_eq(current, connection));
    }

    /// A master that was only cut off goes on answering for some ten seconds after the sentinels have replaced it.
    fn follow_sentinels(&self, connection: &Arc<Connection>, master: ConnectionInfo) {
        let (shared, connection) = (Arc::downgrade(&self.0), Arc::downgrade(connection));
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(TIMEOUT).await;
                let (this, connection) = (Self(shared.upgrade()?), connection.upgrade()?);
                if let RedisUrl::Sentinel { sentinels, master: name } = &this.0.url
                    && in_time(find_master(sentinels, name)).await.is_ok_and(|named| named.addr() != master.addr())
                {
                    this.hang_up(&connection);
                    return Some(());
                }
            }
        });
    }

    async fn dial(&self) -> RedisResult<Arc<Connection>> {
        Ok(match &self.0.url {
            RedisUrl::Single(node) => Connection::Node(dial_node(node).await?).into(),
            RedisUrl::Sentinel { sentinels, master } => {
                let master = find_master(sentinels, master).await?;
                let connection = Connection::Node(dial_node(&master).await?).into();
                self.follow_sentinels(&connection, master);
                connection
            }
            RedisUrl::Cluster(nodes) => {
                let client = ClusterClient::builder(nodes.clone())
                    .connection_timeout(TIMEOUT / 4)
                    .response_timeout(TIMEOUT / 2)
                    .retries(3)
                    .min_retry_wait(10)
                    .max_retry_wait(50);
                Connection::Cluster(client.build()?.get_async_connection().await?).into()
            }
        })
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
    let config = AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(1024);
    let node = node.clone().set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true));
    Client::open(node)?.get_multiplexed_async_connection_with_config(&config).await
}
