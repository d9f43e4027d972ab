//! Consumes the stream. A message is acknowledged only once every event in it is in Postgres or set aside.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use async_nats::jetstream::{
    AckKind, Message,
    consumer::{PullConsumer, pull},
    stream::{State, Stream},
};
use chrono::{Days, NaiveDate, Utc};
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{Fuse, try_unfold},
};
use notahuman_common::{stores::nats::Bus, telemetry};
use notahuman_protocol::{
    Timestamp,
    event::{BUS_VERSION, BusMessage, OAUTH_VERSION, Outcome},
    usage::{USAGE_VERSION, UsageMessage},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use sqlx::PgPool;
use tokio::time::timeout;

use notahuman_events::store;

const CONSUMER: &str = "projection";
/// Short, so that what a dead replica held is soon handed to another. Doing a batch twice is harmless.
const ACK_WAIT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_secs(2);
/// Messages in hand while catching up: one statement keeps only one of Postgres's cores busy.
const AT_ONCE: usize = 3;
/// A statement updates each of its rollups once, however many events it has. So while messages of these many bytes are in
/// hand, which is only under load, more are gathered for a moment.
const WORTH_GATHERING: Range<usize> = 32 << 10..1 << 20;
const GATHER_FOR: Duration = Duration::from_millis(300);
const NEWER_FORMAT: &str = "a message on the stream needs a newer notahuman-server";

pub struct Projection {
    pub db: PgPool,
    pub bus: Bus,
    pub retention_days: u32,
}

impl Projection {
    /// Never returns. Dropping it at any point loses nothing.
    pub async fn run(self) {
        let project = async {
            loop {
                let Err(cause) = self.consume().await;
                tracing::warn!(cause = format!("{cause:#}"), "the projection is waiting");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        let prune = async {
            loop {
                let pruned = store::drop_old(&self.db, self.keep_from()).await;
                let pruned = pruned.inspect_err(|cause| tracing::warn!(%cause, "could not drop old events"));
                tokio::time::sleep(Duration::from_secs(if pruned.is_ok() { 3600 } else { 60 })).await;
            }
        };
        tokio::join!(project, prune);
    }

    fn keep_from(&self) -> NaiveDate {
        Utc::now().date_naive() - Days::new(self.retention_days.into())
    }

    async fn consume(&self) -> anyhow::Result<std::convert::Infallible> {
        let config = pull::Config {
            durable_name: Some(CONSUMER.into()),
            ack_wait: ACK_WAIT,
            max_deliver: -1,
            ..Default::default()
        };
        let mut stream = self.bus.stream().await?;
        let mut consumer: PullConsumer = stream.get_or_create_consumer(CONSUMER, config).await?;
        let mut oldest = (0, Instant::now());
        loop {
            let audit_at = Instant::now() + POLL;
            while Instant::now() < audit_at {
                let batch = consumer.batch().max_messages(8).expires(POLL).messages().await?;
                let gathered = try_unfold(batch.fuse(), async |mut batch| {
                    let messages = gather(&mut batch).await.map_err(anyhow::Error::from_boxed)?;
                    anyhow::Ok((!messages.is_empty()).then_some((messages, batch)))
                });
                gathered.try_for_each_concurrent(AT_ONCE, |messages| self.handle(messages)).await?;
            }
            let (state, done_up_to) = (stream.info().await?.state.clone(), consumer.info().await);
            if state.messages == 0 {
                metrics::gauge!("notahuman_projection_lag_seconds").set(0);
            }
            if state.messages == 0 || state.first_sequence != oldest.0 {
                oldest = (state.first_sequence, Instant::now());
            } else if oldest.1.elapsed() > ACK_WAIT * 3 {
                // A NATS that was killed can also come back with messages that it counts as out for delivery for ever.
                // A work queue keeps its messages while its consumer is made afresh.
                self.rescue(&stream, &state, state.last_sequence).await?;
                stream.delete_consumer(CONSUMER).await?;
                bail!("the oldest message was not delivered, so the consumer is being replaced");
            }
            // A NATS that was killed can come back with messages that its consumer counts as done. Asking also fails if
            // the consumer was deleted, which a pull does not always say.
            self.rescue(&stream, &state, done_up_to?.ack_floor.stream_sequence).await?;
        }
    }

    /// Fetches, projects and removes the messages up to `last`, by their numbers.
    async fn rescue(&self, stream: &Stream, state: &State, last: u64) -> anyhow::Result<()> {
        let numbers = state.first_sequence..=last.min(state.last_sequence);
        for number in numbers.take(if state.messages == 0 { 0 } else { 1000 }) {
            // Some are gone: an acknowledged message is removed a moment later.
            if let Ok(message) = stream.get_raw_message(number).await {
                ensure!(self.project_in_time(&[&message.payload]).await? == [true], NEWER_FORMAT);
                let _ = stream.delete_message(number).await;
            }
        }
        Ok(())
    }

    async fn project_in_time(&self, payloads: &[&[u8]]) -> anyhow::Result<Vec<bool>> {
        timeout(ACK_WAIT * 2, self.project(payloads)).await.context("Postgres is silent")?
    }

    async fn handle(&self, messages: Vec<Message>) -> anyhow::Result<()> {
        if let Ok(info) = messages[0].info() {
            let waited = Timestamp::now().millis() as f64 / 1e3 - info.published.unix_timestamp_nanos() as f64 / 1e9;
            metrics::gauge!("notahuman_projection_lag_seconds").set(waited.max(0.0));
        }
        let payloads = Vec::from_iter(messages.iter().map(|message| &*message.payload));
        let projected = self.project_in_time(&payloads).await;
        for (index, message) in messages.iter().enumerate() {
            let is_done = projected.as_ref().is_ok_and(|are_done| are_done[index]);
            let answer = if is_done { AckKind::Ack } else { AckKind::Nak(Some(Duration::from_secs(2))) };
            message.ack_with(answer).await.map_err(anyhow::Error::from_boxed)?;
        }
        // A newer format stays on the stream for an upgraded replica, and must not hold up the messages behind it.
        if projected?.contains(&false) {
            tracing::warn!("{NEWER_FORMAT}");
        }
        Ok(())
    }

    /// Stores their events by one statement, and says of each message whether it is done, as one of a newer format is not.
    async fn project(&self, payloads: &[&[u8]]) -> anyhow::Result<Vec<bool>> {
        let (mut events, mut are_done) = (Vec::new(), Vec::new());
        for payload in payloads {
            let read = self.read(payload).await?;
            are_done.push(read.is_some());
            events.extend(read.unwrap_or_default());
        }
        let keep_from = self.keep_from();
        events.retain(|event| event.created_at.0.date_naive() >= keep_from);
        if !events.is_empty() {
            // Each sampled request's trace ends with the insert that stored its event.
            let sampled = events.iter().filter_map(|event| event.traceparent.as_deref());
            let _spans: Vec<_> = sampled.map(insert_span).collect();
            store::insert(&self.db, &events).await?;
        }
        Ok(are_done)
    }

    /// A message's events, or `None` if it is of a newer format. Usage is stored at once.
    async fn read(&self, payload: &[u8]) -> anyhow::Result<Option<Vec<Outcome>>> {
        match serde_json::from_slice::<BusMessage>(payload) {
            Ok(BusMessage { version: BUS_VERSION | OAUTH_VERSION, events }) => Ok(Some(events)),
            _ if let Ok(UsageMessage { version: USAGE_VERSION | OAUTH_VERSION, usage }) =
                serde_json::from_slice(payload) =>
            {
                store::insert_tallies(&self.db, &usage).await?;
                Ok(Some(Vec::new()))
            }
            _ => self.salvage(payload).await,
        }
    }

    /// What can be read of a message that cannot be read whole. The rest is set aside.
    async fn salvage(&self, payload: &[u8]) -> anyhow::Result<Option<Vec<Outcome>>> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            version: u32,
            #[serde(borrow)]
            events: Option<Vec<&'a RawValue>>,
        }

        let mut events = Vec::new();
        match serde_json::from_slice(payload) {
            Ok(Envelope { version, .. }) if version > OAUTH_VERSION => return Ok(None),
            Ok(Envelope { version: BUS_VERSION | OAUTH_VERSION, events: Some(raw) }) => {
                for event in raw {
                    match serde_json::from_str(event.get()) {
                        Ok(event) => events.push(event),
                        Err(why) => store::set_aside(&self.db, &why.to_string(), event.get().as_bytes()).await?,
                    }
                }
            }
            _ => store::set_aside(&self.db, "not a bus message", payload).await?,
        }
        Ok(Some(events))
    }
}

/// The next messages of a pull to store together. There are none once it has ended.
async fn gather(batch: &mut Fuse<pull::Batch>) -> Result<Vec<Message>, async_nats::Error> {
    let (mut messages, mut bytes, mut wait) = (Vec::new(), 0, POLL * 2);
    let mut first_at = None;
    while let Ok(Some(message)) = timeout(wait, batch.next()).await {
        bytes += messages.push_mut(message?).payload.len();
        if !WORTH_GATHERING.contains(&bytes) {
            break;
        }
        wait = GATHER_FOR.saturating_sub(first_at.get_or_insert_with(Instant::now).elapsed());
    }
    Ok(messages)
}

fn insert_span(traceparent: &str) -> tracing::Span {
    let span = tracing::info_span!(target: telemetry::ENTRY_POINT, "events.insert", otel.kind = "consumer");
    telemetry::continue_trace(&span, traceparent);
    span
}
