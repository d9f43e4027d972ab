//! API keys: bearers that have a role in one organisation, and belong to no person.

use notahuman_accounts::API_KEY_PREFIX;
use notahuman_audit::{self as audit, Action, Actor, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::{Code, Timestamp, secret::Secret, text::Name};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::PgPool;
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Role, lock::lock_as_owner};

const MAX_KEYS: i64 = 100;

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct ApiKey {
    pub id: Uuid,
    pub name: String,
    pub role: Role,
    /// The account that made it. The key outlives that account's membership.
    pub created_by: Option<Uuid>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// To within a minute.
    pub last_used_at: Option<Timestamp>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewApiKey {
    pub name: Name,
    pub role: Role,
    /// By default, never.
    pub expires_at: Option<Timestamp>,
}

impl ApiKey {
    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Timestamp::now())
    }

    fn terms(&self) -> serde_json::Value {
        json!({ "name": self.name, "role": self.role, "expires_at": self.expires_at })
    }
}

/// Newest first.
#[instrument(name = "api_keys.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(db: &PgPool, organization: Uuid) -> Result<Vec<ApiKey>> {
    let all = sqlx::query_as("select * from api_keys where organization_id = $1 order by created_at desc");
    Ok(all.bind(organization).fetch_all(db).await?)
}

#[instrument(name = "api_keys.create", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn create(db: &PgPool, author: &Author, new: NewApiKey) -> Result<(ApiKey, Secret)> {
    let Actor::User(creator) = author.actor else { return Err(Code::Forbidden.into()) };
    if new.expires_at.is_some_and(|end| end <= Timestamp::now()) {
        return Err(Code::ValidationFailed.at("expires_at", "must be in the future").into());
    }
    let (mut transaction, secret) = (lock_as_owner(db, author).await?, Secret::random(API_KEY_PREFIX));
    let insert = sqlx::query_as(
        "insert into api_keys (organization_id, name, role, hash, created_by, expires_at) select $1, $2, $3, $4, $5, $6
         where (select count(*) from api_keys where organization_id = $1) < $7 returning *",
    );
    let insert = insert.bind(author.organization).bind(new.name).bind(new.role).bind(secret.hash()).bind(creator);
    let key: Option<ApiKey> = insert.bind(new.expires_at).bind(MAX_KEYS).fetch_optional(&mut *transaction).await?;
    let key =
        key.ok_or_else(|| Code::Conflict.because("An organisation has at most 100 API keys. Delete one first."))?;
    audit::commit(transaction, author, Change::new(Action::ApiKeyCreated, key.id).after(key.terms())).await?;
    Ok((key, secret))
}

#[instrument(name = "api_keys.delete", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn delete(db: &PgPool, author: &Author, id: Uuid) -> Result<()> {
    let mut transaction = lock_as_owner(db, author).await?;
    let delete = sqlx::query_as("delete from api_keys where organization_id = $1 and id = $2 returning *");
    let deleted: Option<ApiKey> = delete.bind(author.organization).bind(id).fetch_optional(&mut *transaction).await?;
    audit::commit(
        transaction,
        author,
        Change::new(Action::ApiKeyDeleted, id).before(deleted.ok_or(Code::NotFound)?.terms()),
    )
    .await
}

/// The key's id, organisation and role.
#[instrument(name = "api_keys.authenticate", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn authenticate(db: &PgPool, secret: &Secret) -> Result<(Uuid, Uuid, Role)> {
    let key = sqlx::query_as(
        "with key as (
             select k.id, organization_id, role from api_keys k join enabled_organizations o on o.id = organization_id
             where hash = $1 and coalesce(expires_at > now(), true)
         ), used as (
             update api_keys set last_used_at = now()
             where id in (select id from key) and coalesce(last_used_at < now() - interval '1 minute', true)
         )
         select * from key",
    );
    let unknown =
        || Code::InvalidSession.because("The API key is unknown, deleted or expired. Ask an owner for a new one.");
    Ok(key.bind(secret.hash()).fetch_optional(db).await?.ok_or_else(unknown)?)
}
