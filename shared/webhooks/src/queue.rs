//! The sender's side of the queue. A replica leases a webhook, and holds no connection while its receiver answers.

use notahuman_common::{Result, stores::postgres};
use serde_json::Value;
use sqlx::{PgConnection, PgPool, Postgres, Transaction};
use uuid::Uuid;

use crate::message;

/// Longer than an attempt can take. After it, another replica takes over from one that has died.
const LEASE_SECONDS: f64 = 15.0;
const MAX_ITEMS: i64 = 100;
/// A delivery stops short of this, unless its one item is larger.
const MAX_BYTES: i64 = 256_000;
/// Seconds from each failed attempt to the next: 24 hours and some minutes in all.
pub(crate) const RETRIES: [i32; 12] = [2, 10, 30, 120, 600, 1800, 3600, 7200, 14_400, 14_400, 21_600, 23_400];

#[derive(sqlx::FromRow)]
pub(crate) struct Attempt {
    pub id: Uuid,
    pub webhook_id: Uuid,
    pub organization_id: Uuid,
    pub url: String,
    pub secret: Vec<u8>,
    pub body: String,
}

/// A plan is mostly made while the queue is empty, and is kept when it fills. So it must use the indexes, whatever the
/// statistics say. Forbidding a step raises a plan's cost, which would have it compiled each time.
async fn begin(db: &PgPool) -> Result<Transaction<'static, Postgres>> {
    let mut transaction = postgres::begin(db).await?;
    let settings = "set local enable_seqscan = off; set local jit = off; set local statement_timeout = '5s'";
    sqlx::raw_sql(settings).execute(&mut *transaction).await?;
    Ok(transaction)
}

/// Leases up to `room` webhooks that have something to send, those that have waited longest first.
pub(crate) async fn lease(db: &PgPool, room: usize) -> Result<Vec<Uuid>> {
    let lease = sqlx::query_scalar(
        "update webhook_senders set leased_until = now() + make_interval(secs => $2) where webhook_id = any(array(
             select webhook_id from webhook_senders s
             where leased_until <= now() and paused_until <= now()
                 and case when coalesce(
                     (select true from webhook_items where webhook_id = s.webhook_id limit 1),
                     (select true from webhook_deliveries where webhook_id = s.webhook_id and status = 'pending' and next_attempt_at <= now() limit 1)
                 ) then (
                     select (select true from enabled_organizations where id = organization_id)
                     from webhooks where id = s.webhook_id and disabled_reason is null
                 ) end
             order by leased_until limit $1 for no key update skip locked
         )) returning webhook_id",
    );
    let mut transaction = begin(db).await?;
    let leased = lease.bind(room as i64).bind(LEASE_SECONDS).fetch_all(&mut *transaction).await?;
    transaction.commit().await?;
    Ok(leased)
}

pub(crate) async fn release(db: &PgPool, webhook: Uuid) -> Result<()> {
    let release = sqlx::query("update webhook_senders set leased_until = now() where webhook_id = $1");
    Ok(release.bind(webhook).execute(db).await.map(drop)?)
}

/// A delivery that is due, or else a new one of the oldest items. Also renews the lease.
pub(crate) async fn next(db: &PgPool, webhook: Uuid) -> Result<Option<Attempt>> {
    let mut transaction = begin(db).await?;
    let renew = sqlx::query(
        "update webhook_senders set leased_until = now() + make_interval(secs => $2) from webhooks w
         where webhook_id = $1 and w.id = $1 and disabled_reason is null",
    );
    if renew.bind(webhook).bind(LEASE_SECONDS).execute(&mut *transaction).await?.rows_affected() == 0 {
        return Ok(None);
    }
    let mut attempt = due(&mut transaction, webhook).await?;
    if attempt.is_none() && gather(&mut transaction, webhook).await? {
        attempt = due(&mut transaction, webhook).await?;
    }
    transaction.commit().await?;
    Ok(attempt)
}

async fn due(db: &mut PgConnection, webhook: Uuid) -> Result<Option<Attempt>> {
    let due = sqlx::query_as(
        "select d.id, webhook_id, organization_id, url, secret, body from webhook_deliveries d join webhooks w on w.id = webhook_id
         where webhook_id = $1 and status = 'pending' and next_attempt_at <= now() order by next_attempt_at limit 1",
    );
    Ok(due.bind(webhook).fetch_optional(db).await?)
}

/// Turns the oldest item, and those of its type that follow, into a delivery. False if there is none.
async fn gather(db: &mut PgConnection, webhook: Uuid) -> Result<bool> {
    // Otherwise Postgres may sort a whole backlog for each delivery.
    sqlx::raw_sql("set local enable_sort = off").execute(&mut *db).await?;
    let take = sqlx::query_as(
        "with oldest as (
             select ctid, sum(bytes) over (order by position) as total, bytes from webhook_items
             where webhook_id = $1 and type = (select type from webhook_items where webhook_id = $1 order by position limit 1)
             order by position limit $2
         ), taken as (
             delete from webhook_items
             where ctid = any(array(select ctid from oldest where total <= greatest($3, bytes)))
             returning position, type, item
         )
         select type, item from taken order by position",
    );
    let taken: Vec<(String, Value)> = take.bind(webhook).bind(MAX_ITEMS).bind(MAX_BYTES).fetch_all(&mut *db).await?;
    let (kinds, items): (Vec<_>, Vec<_>) = taken.into_iter().unzip();
    let Some(kind) = kinds.first() else { return Ok(false) };
    add_delivery(db, webhook, kind, &items).await.map(|_| true)
}

pub(crate) async fn add_delivery(db: &mut PgConnection, webhook: Uuid, kind: &str, items: &[Value]) -> Result<Uuid> {
    let insert = sqlx::query_scalar(
        "insert into webhook_deliveries (webhook_id, type, body, items) values ($1, $2, $3, $4) returning id",
    );
    Ok(insert.bind(webhook).bind(kind).bind(message::body(kind, items)).bind(items.len() as i32).fetch_one(db).await?)
}

/// Stores an attempt's outcome. True if that ended a whole day of retries in which nothing got through.
pub(crate) async fn record(db: &PgPool, attempt: &Attempt, status: Option<u16>, error: Option<&str>) -> Result<bool> {
    // A failing receiver is tried at most once a minute, however much is waiting for it.
    let record = sqlx::query_scalar(
        "with sender as (
             update webhook_senders set
                 failures = case when $4 is null then 0 else failures + 1 end,
                 last_success_at = case when $4 is null then now() else last_success_at end,
                 paused_until = now() + make_interval(secs => case when $4 is null then 0 else least(2 ^ least(failures, 6), 60) end)
             where webhook_id = $1 returning last_success_at
         )
         update webhook_deliveries set attempts = attempts + 1, last_attempt_at = now(), response_status = $3, error = $4,
             status = case when $4 is null then 'delivered' when attempts < cardinality($5) then 'pending' else 'failed' end,
             next_attempt_at = case when $4 is not null then now() + make_interval(secs => $5[attempts + 1]) end
         from sender where id = $2 returning status = 'failed' and last_success_at < now() - interval '1 day'",
    );
    let record = record
        .bind(attempt.webhook_id)
        .bind(attempt.id)
        .bind(status.map(|status| status as i16))
        .bind(error)
        .bind(RETRIES);
    Ok(record.fetch_optional(db).await?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    #[test]
    fn retries_last_a_day() {
        assert!((86_400..90_000).contains(&super::RETRIES.iter().sum::<i32>()));
    }
}
