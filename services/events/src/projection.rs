//! Consumes the stream. A message is acknowledged only once every event in it is in Postgres or set aside.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use async_nats::jetstream::{
    self, AckKind,
    consumer::{PullConsumer, pull},
    stream::{State, Stream},
};
use chrono::{Days, NaiveDate, Utc};
use futures_util::{StreamExt, TryStreamExt, stream::unfold};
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

#[derive(Debug, thiserror::Error)]
#[error("a message on the stream needs a newer notahuman-server")]
struct NewerFormat;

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
                let messages =
                    unfold(batch, async |mut batch| Some((timeout(POLL * 2, batch.next()).await.ok()??, batch)));
                messages
                    .map_err(anyhow::Error::from_boxed)
                    .try_for_each_concurrent(AT_ONCE, |message| self.handle(message))
                    .await?;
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
                self.project_in_time(&message.payload).await?;
                let _ = stream.delete_message(number).await;
            }
        }
        Ok(())
    }

    async fn project_in_time(&self, payload: &[u8]) -> anyhow::Result<()> {
        timeout(ACK_WAIT * 2, self.project(payload)).await.context("Postgres is silent")?
    }

    async fn handle(&self, message: jetstream::Message) -> anyhow::Result<()> {
        if let Ok(info) = message.info() {
            let waited = Timestamp::now().millis() as f64 / 1e3 - info.published.unix_timestamp_nanos() as f64 / 1e9;
            metrics::gauge!("notahuman_projection_lag_seconds").set(waited.max(0.0));
        }
        let projected = self.project_in_time(&message.payload).await;
        let answer = if projected.is_ok() { AckKind::Ack } else { AckKind::Nak(Some(Duration::from_secs(2))) };
        message.ack_with(answer).await.map_err(anyhow::Error::from_boxed)?;
        // A newer format stays on the stream for an upgraded replica, and must not hold up the messages behind it.
        projected.or_else(|cause| cause.downcast().map(|newer: NewerFormat| tracing::warn!("{newer}")))
    }

    async fn project(&self, payload: &[u8]) -> anyhow::Result<()> {
        let mut events = match serde_json::from_slice::<BusMessage>(payload) {
            Ok(BusMessage { version: BUS_VERSION | OAUTH_VERSION, events }) => events,
            _ if let Ok(UsageMessage { version: USAGE_VERSION | OAUTH_VERSION, usage }) =
                serde_json::from_slice(payload) =>
            {
                return Ok(store::insert_tallies(&self.db, &usage).await?);
            }
            _ => self.salvage(payload).await?,
        };
        let keep_from = self.keep_from();
        events.retain(|event| event.created_at.0.date_naive() >= keep_from);
        // Each sampled request's trace ends with the insert that stored its event.
        let sampled = events.iter().filter_map(|event| event.traceparent.as_deref());
        let _spans: Vec<_> = sampled.map(insert_span).collect();
        Ok(store::insert(&self.db, &events).await?)
    }

    /// What can be read of a message that cannot be read whole. The rest is set aside.
    async fn salvage(&self, payload: &[u8]) -> anyhow::Result<Vec<Outcome>> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            version: u32,
            #[serde(borrow)]
            events: Option<Vec<&'a RawValue>>,
        }

        let mut events = Vec::new();
        match serde_json::from_slice(payload) {
            Ok(Envelope { version, .. }) if version > OAUTH_VERSION => {
                bail!(NewerFormat)
            }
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
        Ok(events)
    }
}

fn insert_span(traceparent: &str) -> tracing::Span {
    let span = tracing::info_span!(target: telemetry::ENTRY_POINT, "events.insert", otel.kind = "consumer");
    telemetry::continue_trace(&span, traceparent);
    span
}
