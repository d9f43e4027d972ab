//! One multiplexed connection to Redis for each thread: dialling it, and dropping it when it has gone wrong.

use std::{
    pin::pin,
    sync::{Arc, Once, Weak},
    time::{Duration, Instant},
};

use futures_util::future::poll_immediate;
use notahuman_protocol::Timestamp;
use parking_lot::{Mutex, RwLock};
use redis::{
    Client, ConnectionAddr, ConnectionInfo, RedisError, RedisResult,
    aio::{MultiplexedConnection, PubSub},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
};
use thread_local::ThreadLocal;

use super::{RedisUrl, sentinel::find_master, url::dial_node};
use crate::stores::{PING_AFTER, PING_WITHIN};

const TIMEOUT: Duration = Duration::from_secs(1);
/// How long a failure to connect answers for everyone, so that an outage is not met with a storm of dials.
const REDIAL_AFTER: Duration = Duration::from_millis(100);
/// Well within the second for which a new master refuses signatures, so that none passes at both.
const ASK_SENTINELS_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) enum Connection {
    Node(MultiplexedConnection),
    Cluster(ClusterConnection),
}

/// The library's `ConnectionManager` stays on a frozen or demoted primary. This drops the connection instead.
#[derive(Clone)]
pub(super) struct RedisConnections(Arc<Shared>);

struct Shared {
    url: RedisUrl,
    slots: ThreadLocal<ThreadSlot>,
    follower: Once,
    latest_master: Mutex<Option<LatestMaster>>,
}

struct LatestMaster {
    address: ConnectionAddr,
    /// When the sentinels sent this process there from another.
    moved_at: Option<Timestamp>,
}

struct OpenConnection {
    connection: Connection,
    /// Where the sentinels sent it.
    master: Option<ConnectionInfo>,
    answered_at: Mutex<Instant>,
}

#[derive(Default)]
struct ThreadSlot {
    current: RwLock<Option<Arc<OpenConnection>>>,
    last_dial_failure: tokio::sync::Mutex<Option<(Instant, RedisError)>>,
}

impl RedisConnections {
    pub fn new(url: RedisUrl) -> Self {
        Self(Arc::new(Shared {
            url,
            slots: ThreadLocal::new(),
            follower: Once::new(),
            latest_master: Mutex::default(),
        }))
    }

    /// In a cluster, any node hears what every node publishes.
    pub async fn dial_subscriber(&self) -> RedisResult<PubSub> {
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

    pub fn is_cluster(&self) -> bool {
        matches!(self.0.url, RedisUrl::Cluster(_))
    }

    pub fn moved_at(&self) -> Option<Timestamp> {
        self.0.latest_master.lock().as_ref()?.moved_at
    }

    fn note_master(&self, address: &ConnectionAddr) {
        let mut latest = self.0.latest_master.lock();
        if latest.as_ref().is_none_or(|latest| latest.address != *address) {
            *latest = Some(LatestMaster { address: address.clone(), moved_at: latest.is_some().then(Timestamp::now) });
        }
    }

    /// Sends a request at most once to a single node, as one whose answer was lost may have run. So a connection that
    /// has died must be found out before the request is on it.
    pub async fn send<T, F>(&self, request: impl Fn(Connection) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let slot = self.0.slots.get_or_default();
        let current = slot.current.read().clone();
        if let Some(open) = current {
            if !open.was_idle() || open.is_alive().await {
                let mut sent = pin!(self.send_on(&open, &request));
                // The library fails at once, with nothing written, on a connection that it has seen closed.
                match poll_immediate(&mut sent).await {
                    None => return sent.await,
                    Some(Err(error)) if error.is_connection_dropped() => {}
                    Some(answer) => return answer,
                }
            }
            self.disconnect(&open);
        }
        self.send_on(&self.reconnect(slot).await?, &request).await
    }

    async fn send_on<T, F>(&self, open: &Arc<OpenConnection>, request: impl Fn(Connection) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let answer = in_time(request(open.connection.clone())).await;
        if answer.as_ref().is_err_and(|error| open.connection.is_broken_by(error)) {
            self.disconnect(open);
        } else {
            *open.answered_at.lock() = Instant::now();
        }
        answer
    }

    async fn reconnect(&self, slot: &ThreadSlot) -> RedisResult<Arc<OpenConnection>> {
        let mut last_failure = slot.last_dial_failure.lock().await;
        if let Some(connection) = slot.current.read().clone() {
            return Ok(connection);
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| at.elapsed() < REDIAL_AFTER) {
            return Err(error.clone());
        }
        // Unboxed, this rare step would add 6 kB to the future of every request, and so to each waiting long poll.
        let open = Box::pin(in_time(self.dial())).await;
        let connection = open.inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))?;
        Ok(slot.current.write().insert(connection).clone())
    }

    /// Drops every thread's connection, or one that is idle would fail a request long after Redis was back.
    fn disconnect(&self, broken: &Arc<OpenConnection>) {
        if self.connections().any(|current| Arc::ptr_eq(&current, broken)) {
            self.0.slots.iter().for_each(|slot| *slot.current.write() = None);
        }
    }

    fn connections(&self) -> impl Iterator<Item = Arc<OpenConnection>> {
        self.0.slots.iter().filter_map(|slot| slot.current.read().clone())
    }

    /// A master that was only cut off goes on answering for some ten seconds after the sentinels have replaced it.
    async fn follow_sentinels(shared: Weak<Shared>) -> Option<()> {
        loop {
            tokio::time::sleep(ASK_SENTINELS_EVERY).await;
            let this = Self(shared.upgrade()?);
            let RedisUrl::Sentinel { sentinels, master } = &this.0.url else { return None };
            let Ok(named) = in_time(find_master(sentinels, master)).await else { continue };
            let is_replaced =
                |open: &Arc<OpenConnection>| open.master.as_ref().is_some_and(|own| own.addr() != named.addr());
            this.connections().filter(is_replaced).for_each(|replaced| this.disconnect(&replaced));
        }
    }

    async fn dial(&self) -> RedisResult<Arc<OpenConnection>> {
        let mut master = None;
        let connection = match &self.0.url {
            RedisUrl::Single(node) => Connection::Node(dial_node(node).await?),
            RedisUrl::Sentinel { sentinels, master: name } => {
                self.0.follower.call_once(|| drop(tokio::spawn(Self::follow_sentinels(Arc::downgrade(&self.0)))));
                // While sentinels disagree the threads stay together, so that the relay reads where the others write.
                let in_use = || self.connections().find_map(|open| open.master.clone());
                let node = match in_use() {
                    Some(node) => node,
                    None => find_master(sentinels, name).await.map(|named| in_use().unwrap_or(named))?,
                };
                let connection = dial_node(&node).await?;
                self.note_master(master.insert(node).addr());
                Connection::Node(connection)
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
        Ok(Arc::new(OpenConnection { connection, master, answered_at: Mutex::new(Instant::now()) }))
    }
}

impl OpenConnection {
    fn was_idle(&self) -> bool {
        self.answered_at.lock().elapsed() >= PING_AFTER
    }

    async fn is_alive(&self) -> bool {
        // The cluster's client dials again, and resends, by itself.
        let Connection::Node(mut node) = self.connection.clone() else { return true };
        let answer = tokio::time::timeout(PING_WITHIN, redis::cmd("PING").exec_async(&mut node)).await;
        answer.is_ok_and(|answer| !answer.is_err_and(|error| self.connection.is_broken_by(&error)))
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
