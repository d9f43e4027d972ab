//! What an agent has beside its own row: whether it is published, its domain, and its trusts.

use notahuman_common::Result;
use notahuman_protocol::{
    domain::Domain,
    id::{AgentId, KeyId},
};

use crate::{Write, domains};

/// `None` leaves a field as it is. The caller outdates the agent.
pub async fn set(
    write: &mut Write<'_>,
    id: &AgentId,
    published: Option<bool>,
    domain: Option<Option<Domain>>,
) -> Result<()> {
    if published.is_none() && domain.is_none() {
        return Ok(());
    }
    if let Some(Some(domain)) = &domain {
        domains::check_proven(write, domain).await?;
    }
    let upsert = sqlx::query(
        "insert into agent_profiles as p (agent_id, published, domain) values ($1, coalesce($2, false), $4)
         on conflict (agent_id) do update set published = coalesce($2, p.published),
             domain = case when $3 then $4 else p.domain end, lapsed_domain = case when not $3 then p.lapsed_domain end",
    );
    upsert.bind(id).bind(published).bind(domain.is_some()).bind(domain.flatten()).execute(write.db()).await?;
    Ok(())
}

/// Deletes one of the agent's trusts, or all of them, and revokes their keys.
pub async fn end_trusts(write: &mut Write<'_>, agent: &AgentId, only: Option<&str>) -> Result<()> {
    // This waits for any key that is being added, so that the next statement sees it.
    let lock = sqlx::query_scalar("select id from trusts where agent_id = $1 and id = coalesce($2, id) for update");
    let trusts: Vec<String> = lock.bind(agent).bind(only).fetch_all(write.db()).await?;
    let revoke = sqlx::query_as(
        "update workload_keys set status = 'revoked', revoked_at = now()
         where trust_id = any($1) and status <> 'revoked' and expires_at > now() returning key_id, thumbprint",
    );
    let keys: Vec<(KeyId, String)> = revoke.bind(&trusts).fetch_all(write.db()).await?;
    for (id, thumbprint) in &keys {
        write.outdate_key(id, thumbprint);
    }
    sqlx::query("delete from trusts where id = any($1)").bind(trusts).execute(write.db()).await?;
    Ok(())
}

/// Leaves nothing of an agent that is being deleted.
pub async fn delete(write: &mut Write<'_>, agent: &AgentId) -> Result<()> {
    end_trusts(write, agent, None).await?;
    let delete =
        "with keys as (delete from workload_keys where agent_id = $1) delete from agent_profiles where agent_id = $1";
    sqlx::query(delete).bind(agent).execute(write.db()).await?;
    Ok(())
}
