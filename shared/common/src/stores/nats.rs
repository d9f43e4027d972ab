//! The JetStream stream that carries events from the relays to the projection.

use std::{
    str::FromStr,
    time::{Duration, Instant},
};

use anyhow::Context;
use async_nats::{
    ConnectOptions, ServerAddr,
    jetstream::{self, ErrorCode, context::GetStreamErrorKind, stream},
};

use super::decoded;

pub const STREAM: &str = "NOTAHUMAN_EVENTS";
pub const SUBJECT: &str = "notahuman.events";
/// NATS 2.9 reports a stream as absent before it has removed its folder. A stream made in between loses its files: it
/// acknowledges messages, may never deliver them, and is gone after a restart.
const DELETION_TAKES: Duration = Duration::from_secs(2);
const CONNECT_WITHIN: Duration = Duration::from_secs(1);

/// One or more servers, comma-separated. The credentials of the first are used for all.
#[derive(Clone)]
pub struct NatsUrl(Vec<ServerAddr>);

impl FromStr for NatsUrl {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let servers = text.split(',').map(|server| server.trim().parse().ok()).collect::<Option<_>>();
        servers.map(Self).context("expected a URL such as nats://user:password@host:4222, or tls://…")
    }
}

#[derive(Clone)]
pub struct Bus {
    pub jetstream: jetstream::Context,
    replicas: usize,
    started: Instant,
}

impl Bus {
    /// Answers at once, and connects in the background for as long as it takes.
    pub async fn connect(url: &NatsUrl, replicas: usize) -> anyhow::Result<Self> {
        // The client ignores credentials in a URL.
        let options = match (url.0[0].username(), url.0[0].password()) {
            (Some(user), Some(password)) => ConnectOptions::with_user_and_password(decoded(user), decoded(password)),
            (Some(token), None) => ConnectOptions::with_token(decoded(token)),
            _ => ConnectOptions::new(),
        };
        let client = options
            .name("notahuman")
            .retry_on_initial_connect()
            .connection_timeout(CONNECT_WITHIN)
            .ping_interval(Duration::from_secs(2))
            .reconnect_delay_callback(|attempts| Duration::from_millis(50 * attempts.min(10) as u64))
            .connect(url.0.as_slice())
            .await?;
        let mut jetstream = jetstream::new(client);
        jetstream.set_timeout(Duration::from_secs(2));
        Ok(Self { jetstream, replicas, started: Instant::now() })
    }

    pub fn is_connected(&self) -> bool {
        self.jetstream.client().connection_state() == async_nats::connection::State::Connected
    }

    /// The stream, which is made if it is absent and otherwise left as the operator has it.
    pub async fn stream(&self) -> anyhow::Result<stream::Stream> {
        // The first connection is no cause for a warning until it has had its time.
        while !self.is_connected() && self.started.elapsed() < CONNECT_WITHIN {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        anyhow::ensure!(self.is_connected(), "not connected: check NOTAHUMAN_NATS_URL and its credentials");
        let is_absent = |kind| matches!(kind, GetStreamErrorKind::JetStream(why) if why.error_code() == ErrorCode::STREAM_NOT_FOUND);
        match self.jetstream.get_stream(STREAM).await {
            Err(error) if is_absent(error.kind()) => {}
            found => return Ok(found?),
        }
        // A process that has only just started is meeting a first install, which should not have to wait.
        tokio::time::sleep(self.started.elapsed().min(DELETION_TAKES)).await;
        let config = stream::Config {
            name: STREAM.into(),
            subjects: vec![SUBJECT.into()],
            retention: stream::RetentionPolicy::WorkQueue,
            // When the server's storage is full, refuse: the events then wait in the outbox.
            discard: stream::DiscardPolicy::New,
            num_replicas: self.replicas,
            ..Default::default()
        };
        Ok(self.jetstream.get_or_create_stream(config).await?)
    }
}
