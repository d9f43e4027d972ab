//! A webhook's deliveries, as its owners see and repeat them.

use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::{Code, Timestamp};
use serde::Serialize;
use serde_json::json;
use sqlx::{PgPool, Postgres, Transaction};
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    queue,
    settings::{self, Webhook},
    types::TEST,
};

/// How many of each status are listed, and how many finished ones of each are kept.
pub(crate) const KEPT: i64 = 100;

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct Delivery {
    /// Its `webhook-id`, which every attempt has.
    pub id: Uuid,
    #[serde(rename = "type")]
    #[sqlx(rename = "type")]
    pub kind: String,
    /// How many there are in its `data`.
    pub items: i32,
    /// `pending`, `delivered` or `failed`.
    pub status: String,
    pub attempts: i32,
    pub created_at: Timestamp,
    pub last_attempt_at: Option<Timestamp>,
    pub next_attempt_at: Option<Timestamp>,
    /// The receiver's last status. Its body is never read.
    pub response_status: Option<i16>,
    /// Why the last attempt failed.
    pub error: Option<String>,
}

macro_rules! columns {
    () => {
        "id, type, items, status, attempts, created_at, last_attempt_at, next_attempt_at, response_status, error"
    };
}

/// The latest of each status, newest first.
#[instrument(name = "deliveries.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(db: &PgPool, webhook: &Webhook) -> Result<Vec<Delivery>> {
    let latest = sqlx::query_as(concat!(
        "select latest.* from unnest(array['pending', 'delivered', 'failed']) as wanted, lateral (select ",
        columns!(),
        " from webhook_deliveries where webhook_id = $1 and status = wanted order by created_at desc limit $2) as latest
         order by created_at desc"
    ));
    Ok(latest.bind(webhook.id).bind(KEPT).fetch_all(db).await?)
}

#[instrument(name = "deliveries.test", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn send_test(db: &PgPool, author: &Author, webhook: Uuid) -> Result<Delivery> {
    let mut transaction = begin(db, author, webhook).await?;
    let id = queue::add_delivery(&mut transaction, webhook, TEST, &[json!({ "webhook_id": webhook })]).await?;
    finish(transaction, author, Action::WebhookTested, webhook, id).await
}

/// With the same id and body, and another day of retries.
#[instrument(name = "deliveries.resend", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn resend(db: &PgPool, author: &Author, webhook: Uuid, id: Uuid) -> Result<Delivery> {
    finish(begin(db, author, webhook).await?, author, Action::WebhookResent, webhook, id).await
}

async fn begin(db: &PgPool, author: &Author, id: Uuid) -> Result<Transaction<'static, Postgres>> {
    let (mut transaction, webhook) = settings::edit(db, author, id).await?;
    if webhook.disabled_reason.is_some() {
        return Err(Code::Conflict.because("The webhook is switched off. Switch it on first.").into());
    }
    settings::wake(&mut transaction, id).await.map(|()| transaction)
}

async fn finish(
    mut transaction: Transaction<'static, Postgres>,
    author: &Author,
    action: Action,
    webhook: Uuid,
    id: Uuid,
) -> Result<Delivery> {
    let schedule = sqlx::query_as(concat!(
        "update webhook_deliveries set status = 'pending', attempts = 0, next_attempt_at = now()
         where webhook_id = $1 and id = $2 returning ",
        columns!()
    ));
    let delivery = schedule.bind(webhook).bind(id).fetch_optional(&mut *transaction).await?.ok_or(Code::NotFound)?;
    audit::commit(transaction, author, Change::new(action, webhook).after(json!({ "delivery_id": id })))
        .await
        .map(|()| delivery)
}
