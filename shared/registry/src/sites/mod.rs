//! Sites: what asks agents to prove themselves.

mod blocks;
mod create;
mod input;
mod secrets;

pub use blocks::{block, fits_a_request, unblock};
pub use create::{create, create_once};
pub use input::{NewSite, Rotation, SiteChanges};
use notahuman_audit::{Action, Author, Change};
use notahuman_common::{Result, fair::Tenant, limits::Limit};
use notahuman_protocol::{
    Code, Timestamp,
    id::{SiteId, SiteKey},
    origin::OriginPattern,
    policy::Policy,
};
use serde::Serialize;
use serde_json::{Value, json};
use sqlx::{PgExecutor, types::Json};
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Registry, SiteStatus, Write};

pub(crate) use create::check_room;
pub use secrets::{old_secret_ends, rotate_secret};

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct Site {
    pub id: SiteId,
    pub name: String,
    pub origins: Vec<OriginPattern>,
    pub site_key: SiteKey,
    /// Works from any origin, and gives test-mode tokens.
    pub test_site_key: SiteKey,
    /// Not confidential: it stands for the test key and `allow_test`, and lifts no limit. Null for a viewer.
    pub test_secret: Option<String>,
    pub status: SiteStatus,
    #[sqlx(json)]
    pub policy: Policy,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Site {
    pub fn without_secret_if(self, is_hidden: bool) -> Self {
        Self { test_secret: self.test_secret.filter(|_| !is_hidden), ..self }
    }

    /// What the audit log keeps of it.
    fn settings(&self) -> Value {
        json!({ "name": self.name, "origins": self.origins, "policy": self.policy })
    }
}

#[instrument(name = "sites.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(registry: &Registry, owner: Uuid) -> Result<Vec<Site>> {
    Ok(sqlx::query_as("select * from sites where owner_id = $1 order by created_at desc")
        .bind(owner)
        .fetch_all(&registry.db)
        .await?)
}

/// Another organisation's site is `NOT_FOUND`.
pub async fn find(registry: &Registry, owner: Uuid, id: &SiteId) -> Result<Site> {
    load(&registry.db, owner, id).await
}

#[instrument(name = "sites.find", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn load(db: impl PgExecutor<'_>, owner: Uuid, id: &SiteId) -> Result<Site> {
    let site = sqlx::query_as("select * from sites where id = $1 and owner_id = $2").bind(id).bind(owner);
    Ok(site.fetch_optional(db).await?.ok_or(Code::NotFound)?)
}

pub async fn update(registry: &Registry, author: &Author, id: &SiteId, changes: SiteChanges) -> Result<Site> {
    update_with(registry, author, id, |_| Ok(changes)).await
}

/// Makes the changes that `decide` derives from the site as it is. No other writer can come between.
#[instrument(name = "sites.update", skip_all)]
pub async fn update_with(
    registry: &Registry,
    author: &Author,
    id: &SiteId,
    decide: impl FnOnce(Site) -> Result<SiteChanges>,
) -> Result<Site> {
    let (mut write, site) = edit(registry, author, id).await?;
    let (before, changes) = (site.settings(), decide(site)?);
    let origins = changes.origins.map(input::check_origins).transpose()?;
    let update = sqlx::query_as(
        "update sites set name = coalesce($2, name), origins = coalesce($3, origins), policy = coalesce($4, policy),
         updated_at = now() where id = $1 returning *",
    );
    let policy = changes.policy.map(|policy| Json(policy.0));
    let site: Site = update.bind(id).bind(changes.name).bind(origins).bind(policy).fetch_one(write.db()).await?;
    commit_settings(registry, write, Change::new(Action::SiteUpdated, id).between(&before, &site.settings())).await?;
    Ok(site)
}

#[instrument(name = "sites.set_status", skip_all)]
pub async fn set_status(registry: &Registry, author: &Author, id: &SiteId, status: SiteStatus) -> Result<Site> {
    let (mut write, before) = edit(registry, author, id).await?;
    let update = sqlx::query_as("update sites set status = $2, updated_at = now() where id = $1 returning *");
    let site = update.bind(id).bind(status).fetch_one(write.db()).await?;
    let action = if status == SiteStatus::Active { Action::SiteEnabled } else { Action::SiteDisabled };
    write
        .commit(Change::new(action, id).before(json!({ "status": before.status })).after(json!({ "status": status })))
        .await?;
    Ok(site)
}

#[instrument(name = "sites.delete", skip_all)]
pub async fn delete(registry: &Registry, author: &Author, id: &SiteId) -> Result<()> {
    let (mut write, site) = edit(registry, author, id).await?;
    write.outdate_secrets_of(id).await?;
    sqlx::query("delete from sites where id = $1").bind(id).execute(write.db()).await?;
    write.commit(Change::new(Action::SiteDeleted, id).before(site.settings())).await
}

/// Begins a change to one of the organisation's sites.
pub(crate) async fn edit<'a>(registry: &'a Registry, author: &Author, id: &SiteId) -> Result<(Write<'a>, Site)> {
    let mut write = registry.write(author).await?;
    let site = load(write.db(), author.organization, id).await?;
    author.check_unchanged(site.updated_at)?;
    write.outdate_site(id).await?;
    Ok((write, site))
}

/// Only an entry with a policy can be large, so only these are limited. Disabling and deleting never are.
async fn commit_settings(registry: &Registry, write: Write<'_>, change: Change) -> Result<()> {
    registry.limits.by_bytes(Limit::AuditUser, &Tenant::Account(write.author.organization), change.bytes()).await?;
    write.commit(change).await
}
