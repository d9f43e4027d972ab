//! Erasing an organisation's part of these tables.

use notahuman_common::Result;
use notahuman_protocol::id::{AgentId, SiteId};
use sqlx::PgPool;
use uuid::Uuid;

use crate::{Write, agents};

/// Deletes the organisation's sites and agents, of which it has few, and gives their ids.
pub async fn delete_all(write: &mut Write<'_>, owner: Uuid) -> Result<Vec<String>> {
    let owned = sqlx::query_as(
        "select array(select id from sites where owner_id = $1), array(select id from agents where owner_id = $1)",
    );
    let (sites, agents): (Vec<SiteId>, Vec<AgentId>) = owned.bind(owner).fetch_one(write.db()).await?;
    for site in &sites {
        write.outdate_site(site).await?;
        write.outdate_secrets_of(site).await?;
    }
    sqlx::query("delete from sites where owner_id = $1").bind(owner).execute(write.db()).await?;
    for agent in &agents {
        write.outdate_agent(agent).await?;
        agents::remove(write, agent).await?;
    }
    Ok(sites.into_iter().map(String::from).chain(agents.into_iter().map(String::from)).collect())
}

/// What deleted sites and agents leave for the sweep or the controller: the labels of old keys, and what the last
/// release does not know to delete.
pub async fn erase_remains(db: &PgPool, subjects: &[String]) -> Result<()> {
    const STEPS: [&str; 5] = [
        "update agent_keys set label = null
         where id = any(array(select id from agent_keys where agent_id = any($1) and label is not null limit 5000))",
        "delete from workload_keys where key_id = any(array(select key_id from workload_keys where agent_id = any($1) limit 5000))",
        "delete from trusts where agent_id = any($1)",
        "delete from agent_profiles where agent_id = any($1)",
        "delete from managed where id = any($1)",
    ];
    for step in STEPS {
        while sqlx::query(step).bind(subjects).execute(db).await?.rows_affected() > 0 {}
    }
    Ok(())
}
