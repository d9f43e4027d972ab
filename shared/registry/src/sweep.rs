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

pub async fn sweep(registry: &Registry) -> Result<()> {
    let db = &registry.db;
    delete_in_batches(db, "registration_tokens", "expires_at < now()").await?;
    delete_in_batches(db, "idempotency_keys", "created_at < now() - interval '1 day'").await?;
    delete_in_batches(db, "agent_keys", &format!("activated_at is null and {UNLISTED}")).await?;
    delete_in_batches(db, "key_usage", &format!("not exists ({IS_LISTED_KEY})")).await?;
    let labelled = format!("label is not null and {UNLISTED}");
    Ok(in_batches(db, "update agent_keys set label = null", "agent_keys", &labelled).await?)
}
