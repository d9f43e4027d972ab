//! Which sites and agents the controller keeps as a Kubernetes resource describes them, undoing other changes.

use std::collections::HashMap;

use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::Code;
use sqlx::PgExecutor;
use tracing::instrument;

use crate::Registry;

/// Notes that `resource` manages the site or agent `id`.
#[instrument(name = "managed.claim", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn claim(registry: &Registry, id: &str, resource: &str) -> Result<()> {
    let insert = sqlx::query("insert into managed (id, resource) values ($1, $2) on conflict do nothing");
    insert.bind(id).bind(resource).execute(&registry.db).await?;
    Ok(())
}

#[instrument(name = "managed.release", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn release(registry: &Registry, id: &str) -> Result<()> {
    delete(&registry.db, id).await
}

/// For when the controller has gone without cleaning up. The caller must have checked that `id` is the author's.
pub async fn take_over(registry: &Registry, author: &Author, id: &str) -> Result<()> {
    let mut transaction = registry.db.begin().await?;
    delete(&mut *transaction, id).await?;
    let action = if id.starts_with("site_") { Action::SiteReleased } else { Action::AgentReleased };
    audit::commit(transaction, author, Change::new(action, id)).await
}

async fn delete(db: impl PgExecutor<'_>, id: &str) -> Result<()> {
    Ok(sqlx::query("delete from managed where id = $1").bind(id).execute(db).await.map(drop)?)
}

/// Refuses a transfer, after which the controller could neither keep nor delete it.
pub(crate) async fn refuse_transfer(db: impl PgExecutor<'_>, id: &str) -> Result<()> {
    let resource = sqlx::query_scalar::<_, String>("select resource from managed where id = $1").bind(id);
    let Some(resource) = resource.fetch_optional(db).await? else { return Ok(()) };
    let why = format!("The Kubernetes resource `{resource}` manages this, so it stays in its organisation.");
    Err(Code::Conflict.because(why).into())
}

/// The resource of each of `ids` that has one.
#[instrument(name = "managed.resources", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn resources(registry: &Registry, ids: &[&str]) -> Result<HashMap<String, String>> {
    let rows = sqlx::query_as("select id, resource from managed where id = any($1)").bind(ids);
    Ok(rows.fetch_all(&registry.db).await?.into_iter().collect())
}

pub async fn resource(registry: &Registry, id: &str) -> Result<Option<String>> {
    Ok(resources(registry, &[id]).await?.remove(id))
}
