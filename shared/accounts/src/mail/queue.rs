//! The queue in Postgres. A message joins it in the transaction of what it tells of, and is sent at least once.

use std::time::Duration;

use futures_util::future::join_all;
use notahuman_common::{Result, stores::postgres::delete_in_batches};
use sqlx::{PgConnection, PgPool};
use tracing::instrument;
use uuid::Uuid;

use super::{Mailer, Message, Queued, smtp};

const POLL_EVERY: Duration = Duration::from_secs(1);
/// Mail servers allow a client few connections.
const AT_ONCE: i64 = 4;
const MAX_WAIT_SECONDS: i32 = 300;

#[instrument(name = "mail.queue", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn add(db: &mut PgConnection, about: &[Uuid], to: &str, message: &Message) -> Result<()> {
    let insert = sqlx::query(
        "insert into mail_queue (about, recipient, subject, body, expires_at)
         values ($1, $2, $3, $4, now() + make_interval(hours => $5))",
    );
    insert.bind(about).bind(to).bind(message.subject).bind(&message.body).bind(message.hours).execute(db).await?;
    Ok(())
}

/// Never returns. Any number of replicas may run it.
pub(crate) async fn deliver(db: &PgPool, mailer: &Mailer) {
    loop {
        // A failure of Postgres is logged where it is raised, and the message comes due again.
        let due = claim(db).await.unwrap_or_default();
        join_all(due.iter().map(|queued| attempt(db, mailer, queued))).await;
        if due.is_empty() {
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}

/// Puts the messages off for longer than an attempt takes, so that no connection is held while they are sent.
async fn claim(db: &PgPool) -> Result<Vec<Queued>> {
    let claim = sqlx::query_as(
        "update mail_queue set attempts = attempts + 1, due_at = now() + make_interval(secs => $2)
         where id = any(array(
             select id from mail_queue where due_at <= now() and expires_at > now()
             order by due_at limit $1 for update skip locked
         ))
         returning id, recipient, subject, body, attempts",
    );
    Ok(claim.bind(AT_ONCE).bind(2.0 * smtp::TIMEOUT.as_secs_f64()).fetch_all(db).await?)
}

async fn attempt(db: &PgPool, mailer: &Mailer, queued: &Queued) -> Result<()> {
    let outcome = match mailer.send(queued).await {
        Ok(()) => "sent",
        Err(smtp::Failure { cause, is_final }) => {
            tracing::warn!(cause, is_final, attempts = queued.attempts, "could not send a mail");
            if is_final { "refused" } else { "deferred" }
        }
    };
    metrics::counter!("notahuman_mail_total", "outcome" => outcome).increment(1);
    let next = if outcome == "deferred" {
        let wait = 2_i32.saturating_pow(queued.attempts.unsigned_abs()).min(MAX_WAIT_SECONDS);
        sqlx::query("update mail_queue set due_at = now() + make_interval(secs => $1) where id = $2").bind(wait)
    } else {
        sqlx::query("delete from mail_queue where id = $1")
    };
    Ok(next.bind(queued.id).execute(db).await.map(drop)?)
}

pub(crate) async fn sweep(db: &PgPool) -> Result<()> {
    Ok(delete_in_batches(db, "mail_queue", "expires_at < now()").await?)
}
