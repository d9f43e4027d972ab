//! Sends what is queued. Each webhook has a task of its own, so a receiver that hangs delays only itself.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use notahuman_common::{
    Result,
    outbound::{self, Outbound},
};
use sqlx::PgPool;
use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use url::Url;
use uuid::Uuid;

use crate::{
    message,
    queue::{self, Attempt},
    settings, sweep,
};

const POLL: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a busy webhook keeps its place before those that wait get theirs.
const TURN: Duration = Duration::from_secs(5);
/// Each holds one body, of at most 256 kB.
const AT_ONCE: usize = 256;
/// Of the process's connections to Postgres. The rest stay free for the projection and for requests.
const CONNECTIONS: usize = 3;

pub struct Sender {
    db: PgPool,
    receivers: Outbound,
    connections: Semaphore,
}

impl Sender {
    pub fn new(db: PgPool, receivers: Outbound) -> Arc<Self> {
        Arc::new(Self { db, receivers, connections: Semaphore::new(CONNECTIONS) })
    }

    /// Never returns. Dropping it at any point loses nothing.
    pub async fn run(self: Arc<Self>) {
        let dispatch = async {
            let mut serving = JoinSet::new();
            loop {
                while serving.try_join_next().is_some() {}
                // A failure is logged where it is raised, and its lease runs out.
                for webhook in self.stored(queue::lease(&self.db, AT_ONCE - serving.len())).await.unwrap_or_default() {
                    serving.spawn(self.clone().serve(webhook));
                }
                if serving.len() < AT_ONCE {
                    sleep(POLL).await;
                } else {
                    // More are likely to be waiting.
                    let half_done =
                        async { while serving.join_next().await.is_some() && serving.len() > AT_ONCE / 2 {} };
                    let _ = timeout(POLL, half_done).await;
                }
            }
        };
        tokio::join!(dispatch, sweep::repeat(&self.db));
    }

    async fn serve(self: Arc<Self>, webhook: Uuid) -> Result<()> {
        let began = Instant::now();
        while let Some(mut attempt) = self.stored(queue::next(&self.db, webhook)).await? {
            let (status, error) = self.send(&mut attempt).await;
            let outcome = if error.is_none() { "delivered" } else { "failed" };
            metrics::counter!("notahuman_webhook_attempts_total", "outcome" => outcome).increment(1);
            let is_hopeless = self.stored(queue::record(&self.db, &attempt, status, error.as_deref())).await?;
            let reason = match status {
                Some(410) => Some("Its receiver answered 410, to say that it is gone."),
                _ => is_hopeless.then_some("Every delivery failed for a day."),
            };
            if let Some(reason) = reason {
                self.stored(settings::give_up(&self.db, attempt.organization_id, webhook, reason)).await?;
            }
            if error.is_some() || began.elapsed() > TURN {
                break;
            }
        }
        self.stored(queue::release(&self.db, webhook)).await
    }

    /// The receiver's status, and why that is no success.
    async fn send(&self, attempt: &mut Attempt) -> (Option<u16>, Option<String>) {
        let answer = async {
            let mut request = self.receivers.post(&Url::parse(&attempt.url).map_err(|why| why.to_string())?)?;
            for (name, value) in message::headers(&attempt.secret, attempt.id, &attempt.body) {
                request = request.header(name, value);
            }
            let sent = request.timeout(TIMEOUT).body(std::mem::take(&mut attempt.body)).send().await;
            sent.map(|response| response.status()).map_err(|error| match error.is_timeout() {
                true => "it did not answer within 10 seconds".to_owned(),
                false => {
                    outbound::describe(&error.without_url()).replace(char::is_control, "").chars().take(200).collect()
                }
            })
        };
        match answer.await {
            Ok(status) => (Some(status.as_u16()), (!status.is_success()).then(|| format!("it answered {status}"))),
            Err(why) => (None, Some(why)),
        }
    }

    /// Runs a step in Postgres, in its turn and with a deadline.
    async fn stored<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let _turn = self.connections.acquire().await;
        let done = timeout(TIMEOUT, step).await;
        done.map_err(|cause| notahuman_common::Error::unavailable("postgres", cause))?
    }
}
