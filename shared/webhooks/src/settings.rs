//! An organisation's webhooks, as its owners set them up.

use notahuman_audit::{self as audit, Action, Actor, Author, Change};
use notahuman_common::{Result, outbound::Outbound, stores::postgres};
use notahuman_protocol::{Code, Timestamp, secret::Secret};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{PgConnection, PgExecutor, PgPool, Postgres, Transaction};
use tracing::instrument;
use url::Url;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{message, types};

const MAX_WEBHOOKS: i64 = 10;
const MAX_URL: usize = 2000;

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct Webhook {
    pub id: Uuid,
    pub url: String,
    pub types: Vec<String>,
    /// `active` or `disabled`.
    pub status: String,
    /// Why it is switched off.
    pub disabled_reason: Option<String>,
    /// Attempts that have failed since the last success.
    pub failures: i32,
    pub created_at: Timestamp,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    /// HTTPS on a public address.
    pub url: String,
    /// Audit actions, `proof.verified`, `proof.rejected` and `quota.exceeded`, or a prefix with `*`.
    #[schema(min_items = 1, max_items = 100)]
    pub types: Vec<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookChanges {
    pub url: Option<String>,
    #[schema(min_items = 1, max_items = 100)]
    pub types: Option<Vec<String>>,
}

impl Webhook {
    /// All of the URL that is not confidential: the rest is a credential at Slack and its like.
    pub fn origin(&self) -> String {
        Url::parse(&self.url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
    }

    fn settings(&self) -> Value {
        json!({ "origin": self.origin(), "types": self.types })
    }
}

macro_rules! select_webhooks {
    ($rest:literal) => {
        sqlx::query_as(concat!(
            "select id, url, types, disabled_reason, failures, created_at,
                 case when disabled_reason is null then 'active' else 'disabled' end as status
             from webhooks w join webhook_senders on webhook_id = id where organization_id = $1 ",
            $rest
        ))
    };
}

/// Newest first.
#[instrument(name = "webhooks.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(db: &PgPool, organization: Uuid) -> Result<Vec<Webhook>> {
    Ok(select_webhooks!("order by created_at desc").bind(organization).fetch_all(db).await?)
}

/// Another organisation's webhook is `NOT_FOUND`.
#[instrument(name = "webhooks.find", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn find(db: impl PgExecutor<'_>, organization: Uuid, id: Uuid) -> Result<Webhook> {
    Ok(select_webhooks!("and id = $2").bind(organization).bind(id).fetch_optional(db).await?.ok_or(Code::NotFound)?)
}

/// Begins a change to one of the organisation's webhooks.
pub(crate) async fn edit(db: &PgPool, author: &Author, id: Uuid) -> Result<(Transaction<'static, Postgres>, Webhook)> {
    let mut transaction = postgres::begin(db).await?;
    let locked = select_webhooks!("and id = $2 for no key update of w").bind(author.organization).bind(id);
    let webhook = locked.fetch_optional(&mut *transaction).await?.ok_or(Code::NotFound)?;
    Ok((transaction, webhook))
}

#[instrument(name = "webhooks.create", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn create(db: &PgPool, receivers: &Outbound, author: &Author, new: NewWebhook) -> Result<(Webhook, Secret)> {
    let (url, types, secret) = (check_url(receivers, &new.url)?, types::check(&new.types)?, rand::random::<[u8; 32]>());
    let mut transaction = postgres::begin(db).await?;
    let lock = sqlx::query("select pg_advisory_xact_lock(hashtextextended('webhooks' || $1, 0))");
    lock.bind(author.organization).execute(&mut *transaction).await?;
    let insert = sqlx::query_scalar(
        "with new as (
             insert into webhooks (organization_id, url, types, secret) select $1, $2, $3, $4
             where (select count(*) from webhooks where organization_id = $1) < $5 returning id
         )
         insert into webhook_senders (webhook_id) select id from new returning webhook_id",
    );
    let insert = insert.bind(author.organization).bind(url).bind(types).bind(secret).bind(MAX_WEBHOOKS);
    let full = || Code::Conflict.because("An organisation has at most 10 webhooks. Delete one first.");
    let id = insert.fetch_optional(&mut *transaction).await?.ok_or_else(full)?;
    let webhook = find(&mut *transaction, author.organization, id).await?;
    audit::commit(transaction, author, Change::new(Action::WebhookCreated, id).after(webhook.settings())).await?;
    Ok((webhook, message::show_secret(&secret).into()))
}

#[instrument(name = "webhooks.update", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn update(
    db: &PgPool,
    receivers: &Outbound,
    author: &Author,
    id: Uuid,
    changes: WebhookChanges,
) -> Result<Webhook> {
    let (mut transaction, before) = edit(db, author, id).await?;
    let url = changes.url.map(|url| check_url(receivers, &url)).transpose()?;
    let types = changes.types.as_deref().map(types::check).transpose()?;
    let update = sqlx::query("update webhooks set url = coalesce($2, url), types = coalesce($3, types) where id = $1");
    update.bind(id).bind(url).bind(types).execute(&mut *transaction).await?;
    wake(&mut transaction, id).await?;
    let after = find(&mut *transaction, author.organization, id).await?;
    let mut now = after.settings();
    if after.url != before.url {
        now["has_new_url"] = true.into();
    }
    let change = Change::new(Action::WebhookUpdated, id).between(&before.settings(), &now);
    audit::commit(transaction, author, change).await.map(|()| after)
}

/// What was queued before it was switched off is then delivered.
pub async fn enable(db: &PgPool, author: &Author, id: Uuid) -> Result<Webhook> {
    switch(db, author, id, None).await
}

pub async fn disable(db: &PgPool, author: &Author, id: Uuid) -> Result<Webhook> {
    switch(db, author, id, Some("An owner switched it off.")).await
}

pub(crate) async fn give_up(db: &PgPool, organization: Uuid, id: Uuid, reason: &str) -> Result<()> {
    metrics::counter!("notahuman_webhooks_disabled_total").increment(1);
    switch(db, &Author::new(organization, Actor::System), id, Some(reason)).await.map(drop)
}

#[instrument(name = "webhooks.switch", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
async fn switch(db: &PgPool, author: &Author, id: Uuid, reason: Option<&str>) -> Result<Webhook> {
    let (mut transaction, _) = edit(db, author, id).await?;
    sqlx::query("update webhooks set disabled_reason = $2 where id = $1")
        .bind(id)
        .bind(reason)
        .execute(&mut *transaction)
        .await?;
    wake(&mut transaction, id).await?;
    let webhook = find(&mut *transaction, author.organization, id).await?;
    let change = match reason {
        Some(reason) => {
            Change::new(Action::WebhookDisabled, id).after(json!({ "origin": webhook.origin(), "reason": reason }))
        }
        None => Change::new(Action::WebhookEnabled, id).after(json!({ "origin": webhook.origin() })),
    };
    audit::commit(transaction, author, change).await.map(|()| webhook)
}

/// Its queue is left to the sweep.
#[instrument(name = "webhooks.delete", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn delete(db: &PgPool, author: &Author, id: Uuid) -> Result<()> {
    let (mut transaction, webhook) = edit(db, author, id).await?;
    sqlx::query("delete from webhooks where id = $1").bind(id).execute(&mut *transaction).await?;
    audit::commit(transaction, author, Change::new(Action::WebhookDeleted, id).before(webhook.settings())).await
}

/// Ends the pause that follows a failure, as its owner has done something about it.
pub(crate) async fn wake(db: &mut PgConnection, id: Uuid) -> Result<()> {
    let wake = sqlx::query("update webhook_senders set paused_until = '-infinity' where webhook_id = $1");
    Ok(wake.bind(id).execute(db).await.map(drop)?)
}

fn check_url(receivers: &Outbound, unverified: &str) -> Result<String> {
    let refuse = |why| Code::ValidationFailed.at("url", why).into();
    match Url::parse(unverified.trim()) {
        Err(_) => Err(refuse("expected a URL that starts with https://")),
        Ok(url) if url.as_str().len() > MAX_URL => Err(refuse("must have at most 2000 characters")),
        Ok(url) => receivers.check(&url).map(|()| url.into()).map_err(refuse),
    }
}
