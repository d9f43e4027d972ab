//! Keeps each webhook's queue and history within their bounds.

use std::time::Duration;

use notahuman_common::{Result, stores::postgres::delete_in_batches};
use sqlx::PgPool;
use uuid::Uuid;

use crate::{deliveries::KEPT, settings};

const EVERY: Duration = Duration::from_secs(30);
const MAX_QUEUED_BYTES: i64 = 50_000_000;

/// Never returns.
pub(crate) async fn repeat(db: &PgPool) {
    loop {
        // A failure is logged where it is raised, and the next sweep finds the same rows.
        let _ = tokio::time::timeout(EVERY * 10, sweep(db)).await;
        tokio::time::sleep(EVERY).await;
    }
}

async fn sweep(db: &PgPool) -> Result<()> {
    let overflowing = sqlx::query_as(
        "select organization_id, id from webhooks where disabled_reason is null and id in (
             select webhook_id from (
                 select webhook_id, bytes from webhook_items
                 union all select webhook_id, octet_length(body) from webhook_deliveries where status = 'pending'
             ) as queued group by 1 having sum(bytes) > $1
         )",
    );
    for (organization, id) in overflowing.bind(MAX_QUEUED_BYTES).fetch_all(db).await? {
        settings::give_up(db, organization, id, "More than 50 MB was waiting for it.").await?;
    }
    let orphaned = "not exists (select from webhooks w where w.id = webhook_id)";
    delete_in_batches(db, "webhook_items", orphaned).await?;
    delete_in_batches(db, "webhook_deliveries", orphaned).await?;
    delete_in_batches(db, "webhook_deliveries", "status <> 'pending' and last_attempt_at < now() - interval '7 days'")
        .await?;
    let overfull = sqlx::query_as::<_, (Uuid, String)>(
        "select webhook_id, status from webhook_deliveries where status <> 'pending' group by 1, 2 having count(*) > $1",
    );
    for (webhook, status) in overfull.bind(KEPT).fetch_all(db).await? {
        let trim = sqlx::query(
            "delete from webhook_deliveries where status = $2 and ctid = any(array(
                 select ctid from webhook_deliveries where webhook_id = $1 and status = $2 order by created_at desc offset $3
             ))",
        );
        trim.bind(webhook).bind(status).bind(KEPT).execute(db).await?;
    }
    Ok(())
}
