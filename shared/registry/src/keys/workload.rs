//! Workloads' short-lived keys, once they are stored.

use notahuman_audit::{Actor, Author};
use notahuman_common::Result;
use notahuman_protocol::{
    Code,
    id::{AgentId, KeyId},
};
use sqlx::PgPool;
use tracing::instrument;
use uuid::Uuid;

use super::Key;
use crate::{CachedKey, Registry, Write, agents};

const MAX_BATCH: usize = 250;

/// Those that have not expired. Of the revoked ones, the latest 20.
#[instrument(name = "keys.list_short_lived", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(db: &PgPool, agent: &AgentId) -> Result<Vec<Key>> {
    let keys = sqlx::query_as(
        "with unexpired as (select * from workload_keys where agent_id = $1 and expires_at > now())
         select *, key_id as id, 'Ed25519' as algorithm from (
             select * from unexpired where status <> 'revoked'
             union all (select * from unexpired where status = 'revoked' order by revoked_at desc limit 20)
         ) k left join key_usage using (key_id) order by created_at desc",
    );
    Ok(keys.bind(agent).fetch_all(db).await?)
}

/// `None` if the agent has no such short-lived key.
pub async fn revoke(write: &mut Write<'_>, agent: &AgentId, id: &KeyId) -> Result<Option<Key>> {
    let update = sqlx::query_as(
        "update workload_keys k set status = 'revoked', revoked_at = coalesce(revoked_at, now())
         where agent_id = $1 and key_id = $2
         returning *, key_id as id, 'Ed25519' as algorithm, (select last_used_at from key_usage where key_id = $2)",
    );
    let key: Option<Key> = update.bind(agent).bind(id).fetch_optional(write.db()).await?;
    if let Some(key) = &key {
        write.outdate_key(id, &key.key_thumbprint);
        agents::delete_tokens(write.db(), agent).await?;
    }
    Ok(key)
}

/// The keys that are proven during one write share the next, whoever they belong to. So however many workers start, a
/// replica takes the registry's lock for them at most once in each lease.
pub async fn activate(registry: &Registry, key: &CachedKey) -> Result<()> {
    let queues = &registry.queues;
    {
        let mut proven = queues.proven.lock();
        if !proven.contains(&key.id) {
            proven.push_back(key.id.clone());
        }
    }
    let one_at_a_time = queues.activating.lock().await;
    while queues.proven.lock().contains(&key.id) {
        // They stay queued until the write has answered, in case this request ends first.
        let batch: Vec<_> = queues.proven.lock().iter().take(MAX_BATCH).map(KeyId::to_string).collect();
        activate_all(registry, &batch).await?;
        queues.proven.lock().drain(..batch.len());
    }
    drop(one_at_a_time);

    let _turn = queues.turns.wait(key.agent.tenant()).await;
    let current = registry.key(key.agent.id.as_str(), &key.id).await?.ok_or(Code::KeyUnknown)?;
    current.check().map_err(|code| match code {
        Code::KeyPending => {
            Code::Conflict.because("This key was proven already, as another. Make a new key pair.").into()
        }
        code => current.explain(code).into(),
    })
}

/// No audit entry: each proof is an event of its agent.
async fn activate_all(registry: &Registry, ids: &[String]) -> Result<()> {
    let mut write = registry.write(&Author::new(Uuid::nil(), Actor::System)).await?;
    let activation = sqlx::query_as("select key_id, thumbprint, agent_id, is_first from activate_workload_keys($1)");
    let activated: Vec<(KeyId, String, AgentId, bool)> = activation.bind(ids).fetch_all(write.db()).await?;
    let mut no_longer_pending = std::collections::BTreeSet::new();
    for (id, thumbprint, agent, is_first) in activated {
        write.outdate_key(&id, &thumbprint);
        no_longer_pending.extend(is_first.then_some(agent));
    }
    for agent in &no_longer_pending {
        write.outdate_agent(agent).await?;
    }
    write.commit_without_entry().await
}
