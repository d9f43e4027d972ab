//! Moves events from the outbox in Redis to JetStream.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use notahuman_protocol::event::BUS_VERSION;
use tokio_util::sync::CancellationToken;

use crate::{
    Core,
    live::{SHARDS, outbox_key},
    stores::nats::{Bus, SUBJECT},
};

/// Events gather for this long, which makes batches, and so Postgres's work, efficient.
const LINGER: Duration = Duration::from_millis(100);
/// How often every shard is looked at, for what a dead replica left behind.
const SWEEP: Duration = Duration::from_secs(2);
const EVENTS_PER_SHARD: usize = 256;
/// Half of NATS's default `max_payload`.
const MESSAGE_BYTES: usize = 512 * 1024;

/// An id and its event's JSON.
type Queued = (Vec<u8>, Vec<u8>);

/// Relays until `stop`, and then once more.
pub async fn run(core: Arc<Core>, bus: Bus, stop: CancellationToken) {
    let (core, bus) = (&*core, &bus);
    let mut swept = Instant::now();
    loop {
        let stopping = stop.is_cancelled();
        let mut shards: Vec<_> = (0..SHARDS).filter(|shard| core.live.take_note(*shard)).collect();
        if swept.elapsed() >= SWEEP {
            swept = Instant::now();
            shards = sweep(core).await;
        }
        let is_behind = relay(core, bus, &shards).await.unwrap_or_else(|cause| {
            // The events stay in the outbox, where the next sweep finds them.
            tracing::warn!(cause = format!("{cause:#}"), "could not relay events");
            false
        });
        if stopping {
            return;
        }
        if !is_behind {
            let pause = async {
                core.live.wait_for_events(SWEEP).await;
                tokio::time::sleep(LINGER).await;
            };
            stop.run_until_cancelled(pause).await;
        }
    }
}

/// The shards that hold anything.
async fn sweep(core: &Core) -> Vec<usize> {
    let depth = async |shard| core.redis.command::<u32>(redis::cmd("HLEN").arg(outbox_key(shard))).await.unwrap_or(0);
    let depths = join_all((0..SHARDS).map(depth)).await;
    metrics::gauge!("notahuman_outbox_events").set(depths.iter().sum::<u32>());
    (0..SHARDS).filter(|shard| depths[*shard] > 0).collect()
}

/// Relays one batch from each shard, and says whether any has more.
async fn relay(core: &Core, bus: &Bus, shards: &[usize]) -> anyhow::Result<bool> {
    if shards.is_empty() || !bus.is_connected() {
        return Ok(false);
    }
    let taken = join_all(shards.iter().copied().map(async |shard| Some((shard, take(core, shard).await?)))).await;
    let taken: Vec<_> = taken.into_iter().flatten().collect();
    let published = publish(bus, taken.iter().flat_map(|(_, events)| events).collect()).await;
    let finish = async |(shard, events): &(usize, Vec<Queued>)| {
        let mut pipeline = redis::pipe();
        // Exactly the ids that JetStream has acknowledged: the lock may have expired, and others have written since.
        if published.is_ok() && !events.is_empty() {
            pipeline.cmd("HDEL").arg(outbox_key(*shard)).arg(events.iter().map(|(id, _)| id).collect::<Vec<_>>());
        }
        core.redis.pipeline::<()>(pipeline.cmd("DEL").arg(lock_key(*shard))).await
    };
    let finished = join_all(taken.iter().map(finish)).await;
    if published.is_err() {
        bus.stream().await?;
    }
    published?;
    finished.into_iter().collect::<Result<(), _>>()?;
    let full = taken.iter().filter(|(_, events)| events.len() == EVENTS_PER_SHARD);
    Ok(full.map(|(shard, _)| core.live.note_events(*shard)).count() > 0)
}

fn lock_key(shard: usize) -> String {
    outbox_key(shard) + ":lock"
}

/// Some of a shard's events, unless another relay has it. The lock only saves double work.
async fn take(core: &Core, shard: usize) -> Option<Vec<Queued>> {
    let locked = core.redis.command(redis::cmd("SET").arg(lock_key(shard)).arg(1).arg("NX").arg("PX").arg(3000)).await;
    // An error is no reason to stop: a Redis that is out of memory refuses the lock, and relaying is the cure.
    if locked == Ok(false) {
        core.live.note_events(shard);
        return None;
    }
    let mut read = redis::cmd("HRANDFIELD");
    core.redis.command(read.arg(outbox_key(shard)).arg(EVENTS_PER_SHARD).arg("WITHVALUES")).await.ok()
}

async fn publish(bus: &Bus, events: Vec<&Queued>) -> anyhow::Result<()> {
    let bytes: usize = events.iter().map(|(_, event)| event.len() + 1).sum();
    let mut events = events.into_iter().peekable();
    let mut acknowledgements = Vec::new();
    while events.peek().is_some() {
        let mut message = format!(r#"{{"version":{BUS_VERSION},"events":["#).into_bytes();
        message.reserve(bytes.min(MESSAGE_BYTES) + 4096);
        while let Some((_, event)) = events.next_if(|_| message.len() < MESSAGE_BYTES) {
            message.extend_from_slice(event);
            message.push(b',');
        }
        message.pop();
        message.extend_from_slice(b"]}");
        acknowledgements.push(bus.jetstream.publish(SUBJECT, message.into()).await?);
    }
    for acknowledgement in acknowledgements {
        acknowledgement.await?;
    }
    Ok(())
}
