//! Deletes what agents leave behind, once nothing needs it. None of it can pass a check, so no cache is told.

use notahuman_common::{
    Result,
    stores::postgres::{delete_in_batches, in_batches},
};

use crate::Registry;

const UNLISTED: &str = "status = 'revoked' and id not in (select id from listed_keys(agent_keys.agent_id))";
const IS_LISTED_KEY: &str = "select from agent_keys join agents on agents.id = agent_id
    where agent_keys.id = key_id and agents.status <> 'deleted'
      and (agent_keys.status <> 'revoked' or key_id in (select id from listed_keys(agents.id)))";
const IS_WORKLOAD_KEY: &str = "select from workload_keys k where k.key_id = key_usage.key_id";

pub async fn sweep(registry: &Registry) -> Result<()> {
    let db = &registry.db;
    delete_in_batches(db, "registration_tokens", "expires_at < now()").await?;
    delete_in_batches(db, "idempotency_keys", "created_at < now() - interval '1 day'").await?;
    delete_in_batches(db, "agent_keys", &format!("activated_at is null and {UNLISTED}")).await?;
    // For an hour more, a worker that still signs with one is told that it has expired.
    delete_in_batches(db, "workload_keys", "expires_at < now() - interval '1 hour'").await?;
    // A replica of the last release deletes an agent without these.
    for table in ["trusts", "agent_profiles"] {
        delete_in_batches(db, table, "exists (select from agents a where a.id = agent_id and a.status = 'deleted')")
            .await?;
    }
    let unneeded = format!("not exists ({IS_LISTED_KEY}) and not exists ({IS_WORKLOAD_KEY})");
    delete_in_batches(db, "key_usage", &unneeded).await?;
    let labelled = format!("label is not null and {UNLISTED}");
    Ok(in_batches(db, "update agent_keys set label = null", "agent_keys", &labelled).await?)
}
