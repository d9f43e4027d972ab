//! All that one organisation has.

use notahuman_common::Result;
use notahuman_protocol::id::{AgentId, SiteId};
use sqlx::PgConnection;
use tracing::instrument;
use uuid::Uuid;

use crate::{Registry, Write};

/// The ids of an organisation's sites and agents.
#[derive(sqlx::FromRow)]
pub struct Owned {
    pub sites: Vec<String>,
    pub agents: Vec<String>,
}

/// What an organisation has set up, for the guide that a new one is shown.
#[derive(sqlx::FromRow)]
pub struct Setup {
    pub sites: Vec<String>,
    /// Those that are not revoked, the most useful first.
    pub agents: Vec<String>,
    /// Whether one of those agents has an active key, or has had a workload.
    pub has_key: bool,
}

#[instrument(name = "owners.owned", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn owned(db: &mut PgConnection, owner: Uuid) -> Result<Owned> {
    let owned = sqlx::query_as(
        "select array(select id from sites where owner_id = $1) as sites,
                array(select id from agents where owner_id = $1) as agents",
    );
    Ok(owned.bind(owner).fetch_one(db).await?)
}

/// The organisation that has this site or agent.
#[instrument(name = "owners.of", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn of(registry: &Registry, id: &str) -> Result<Option<Uuid>> {
    let owner = sqlx::query_scalar(
        "select coalesce((select owner_id from sites where id = $1), (select owner_id from agents where id = $1))",
    );
    Ok(owner.bind(id).fetch_one(&registry.db).await?)
}

/// Agents that have `ignored_description` do not count.
#[instrument(name = "owners.setup", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn setup(registry: &Registry, owner: Uuid, ignored_description: &str) -> Result<Setup> {
    let setup = sqlx::query_as(
        "with own as (
             select id, status, created_at from agents
             where owner_id = $1 and status <> 'revoked' and description is distinct from $2
         )
         select array(select id from sites where owner_id = $1) as sites,
             array(select id from own order by status = 'active' desc, created_at desc) as agents,
             exists (select from own join agent_keys k on agent_id = own.id where k.status = 'active')
                 or exists (select from own join trusts on agent_id = own.id where last_used_at is not null) as has_key",
    );
    Ok(setup.bind(owner).bind(ignored_description).fetch_one(&registry.db).await?)
}

/// Disables the organisation's sites and agents, and voids its registration tokens.
#[instrument(name = "owners.disable_all", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn disable_all(write: &mut Write<'_>, owner: Uuid) -> Result<()> {
    let disabled = sqlx::query_as(
        "with tokens as (delete from registration_tokens where agent_id in (select id from agents where owner_id = $1)),
         sites as (update sites set status = 'disabled', updated_at = now() where owner_id = $1 returning id),
         agents as (
             update agents set status = 'disabled', updated_at = now()
             where owner_id = $1 and status in ('pending', 'active') returning id
         )
         select array(select id from sites), array(select id from agents)",
    );
    let (sites, agents): (Vec<SiteId>, Vec<AgentId>) = disabled.bind(owner).fetch_one(write.db()).await?;
    for site in &sites {
        write.outdate_site(site).await?;
    }
    for agent in &agents {
        write.outdate_agent(agent).await?;
    }
    Ok(())
}
