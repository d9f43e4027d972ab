//! Moves events and usage from the outbox in Redis to JetStream.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use notahuman_common::stores::{
    SHARDS,
    nats::{Bus, SUBJECT},
};
use tokio_util::sync::CancellationToken;

use crate::outbox::{Cargo, Outbox};

/// Events gather for this long, which makes batches, and so Postgres's work, efficient.
const LINGER: Duration = Duration::from_millis(100);
/// How often every shard is looked at, for what a dead replica left behind.
const SWEEP: Duration = Duration::from_secs(2);
const EVENTS_PER_SHARD: usize = 256;

/// An id and its event's JSON.
type Queued = (Vec<u8>, Vec<u8>);

/// Relays until `stop`, and then once more.
pub async fn run(outbox: Arc<Outbox>, bus: Bus, stop: CancellationToken) {
    let (outbox, bus) = (&*outbox, &bus);
    let (mut swept, mut message_limit) = (Instant::now(), None);
    loop {
        let stopping = stop.is_cancelled();
        let (is_sweep, mut is_behind) = (swept.elapsed() >= SWEEP, false);
        if is_sweep {
            swept = Instant::now();
        }
        let mut backlog = 0;
        for cargo in Cargo::ALL {
            let unread = outbox.take_unread(cargo);
            let shards = if is_sweep { sweep(outbox, cargo, &mut backlog).await } else { unread };
            is_behind |= relay(outbox, bus, cargo, &shards, &mut message_limit).await.unwrap_or_else(|cause| {
                // The events stay in the outbox, where the next sweep finds them.
                tracing::warn!(cause = format!("{cause:#}"), "could not relay events");
                false
            });
        }
        if is_sweep {
            metrics::gauge!("notahuman_outbox_events").set(backlog);
        }
        if stopping {
            return;
        }
        if !is_behind {
            let pause = async {
                outbox.wait_for_events(SWEEP).await;
                tokio::time::sleep(LINGER).await;
            };
            stop.run_until_cancelled(pause).await;
        }
    }
}

/// The shards that hold anything. Events are added to `backlog`.
async fn sweep(outbox: &Outbox, cargo: Cargo, backlog: &mut u32) -> Vec<usize> {
    let depth = async |shard| outbox.redis.command::<u32>(redis::cmd("HLEN").arg(cargo.key(shard))).await.unwrap_or(0);
    let depths = join_all((0..SHARDS).map(depth)).await;
    if cargo.is_events() {
        *backlog += depths.iter().sum::<u32>();
    }
    (0..SHARDS).filter(|shard| depths[*shard] > 0).collect()
}

/// Relays one batch from each shard, and says whether any has more. `message_limit` is known while the stream is known
/// to be there, and to be ours.
async fn relay(
    outbox: &Outbox,
    bus: &Bus,
    cargo: Cargo,
    shards: &[usize],
    message_limit: &mut Option<usize>,
) -> anyhow::Result<bool> {
    if shards.is_empty() || !bus.is_connected() {
        *message_limit = message_limit.filter(|_| bus.is_connected());
        return Ok(false);
    }
    let limit = match message_limit.take() {
        Some(limit) => limit,
        None => bus.message_limit(&bus.stream().await?),
    };
    let taken =
        join_all(shards.iter().copied().map(async |shard| Some((shard, take(outbox, cargo, shard).await?)))).await;
    let taken: Vec<_> = taken.into_iter().flatten().collect();
    let mut acknowledged = 0;
    let published =
        publish(bus, cargo, taken.iter().flat_map(|(_, events)| events).collect(), limit, &mut acknowledged).await;
    let finished = join_all(taken.iter().map(|(shard, events)| {
        let stored = &events[..acknowledged.min(events.len())];
        acknowledged -= stored.len();
        finish(outbox, cargo, *shard, stored)
    }));
    let finished = finished.await;
    if published.is_err() {
        bus.stream().await?;
    }
    published?;
    *message_limit = Some(limit);
    finished.into_iter().collect::<Result<(), _>>()?;
    let full = taken.iter().filter(|(_, events)| events.len() == EVENTS_PER_SHARD);
    Ok(full.map(|(shard, _)| outbox.mark_unread(cargo, *shard)).count() > 0)
}

fn lock_key(cargo: Cargo, shard: usize) -> String {
    cargo.key(shard) + ":lock"
}

/// Some of a shard's events, unless another relay has it. The lock only saves double work.
async fn take(outbox: &Outbox, cargo: Cargo, shard: usize) -> Option<Vec<Queued>> {
    let locked =
        outbox.redis.command(redis::cmd("SET").arg(lock_key(cargo, shard)).arg(1).arg("NX").arg("PX").arg(3000)).await;
    // An error is no reason to stop: a Redis that is out of memory refuses the lock, and relaying is the cure.
    if locked == Ok(false) {
        outbox.mark_unread(cargo, shard);
        return None;
    }
    let mut read = redis::cmd("HRANDFIELD");
    outbox.redis.command(read.arg(cargo.key(shard)).arg(EVENTS_PER_SHARD).arg("WITHVALUES")).await.ok()
}

/// Removes exactly the events that JetStream has acknowledged: the lock may have expired, and others have written since.
async fn finish(outbox: &Outbox, cargo: Cargo, shard: usize, stored: &[Queued]) -> redis::RedisResult<()> {
    let mut pipeline = redis::pipe();
    if !stored.is_empty() {
        pipeline.cmd("HDEL").arg(cargo.key(shard)).arg(stored.iter().map(|(id, _)| id).collect::<Vec<_>>());
    }
    outbox.redis.pipeline(pipeline.cmd("DEL").arg(lock_key(cargo, shard))).await
}

/// Counts the leading events that are `acknowledged`, so that a stream with room for only some still drains a backlog.
async fn publish(
    bus: &Bus,
    cargo: Cargo,
    events: Vec<&Queued>,
    limit: usize,
    acknowledged: &mut usize,
) -> anyhow::Result<()> {
    const END: &[u8] = b"]}";
    let bytes: usize = events.iter().map(|(_, event)| event.len() + 1).sum();
    let (mut events, mut acknowledgements) = (events.into_iter().peekable(), Vec::new());
    while let Some((_, first)) = events.next() {
        let (mut message, mut count) = (cargo.message_start().into_bytes(), 1);
        message.reserve(bytes.min(limit) + END.len());
        message.extend_from_slice(first);
        while let Some((_, event)) = events.next_if(|(_, event)| message.len() + 1 + event.len() + END.len() <= limit) {
            message.push(b',');
            message.extend_from_slice(event);
            count += 1;
        }
        message.extend_from_slice(END);
        acknowledgements.push((bus.jetstream.publish(SUBJECT, message.into()).await?, count));
    }
    for (acknowledgement, count) in acknowledgements {
        acknowledgement.await?;
        *acknowledged += count;
    }
    Ok(())
}
