//! Activating a key that has been proven. It is the one change that the verify service may make.

use notahuman_audit::{Action, Actor, Author, Change};
use notahuman_common::{Result, stores::postgres::is_duplicate};
use notahuman_protocol::{Code, id::KeyId};
use serde_json::json;
use tracing::instrument;

use crate::{AgentStatus, CachedKey, KeyStatus, Registry};

/// Also revokes the key that this one replaces. Unlike the owner's revocation, that voids no registration token: the
/// agent's other machines may be rotating too.
#[instrument(name = "keys.activate", skip_all)]
pub async fn activate(registry: &Registry, key: &CachedKey) -> Result<()> {
    if key.expires_at.is_some() {
        return super::workload::activate(registry, key).await;
    }
    let owner = key.agent.owner_id.ok_or(Code::AgentUnknown)?;
    let mut write = registry.write(&Author::new(owner, Actor::Agent(key.agent.id.clone()))).await?;
    // Read again under the lock: a revocation or a transfer may have come since.
    let current = CachedKey::load(write.db(), &key.id).await?.ok_or(Code::AgentUnknown)?;
    match current.check() {
        Ok(()) | Err(Code::KeyPending) => {}
        Err(code) => return Err(code.into()),
    }
    write.author.organization = current.agent.owner_id.unwrap_or(owner);
    let activation = sqlx::query_as("select revoked_id, revoked_thumbprint from activate_key($1)").bind(&key.id);
    let replaced: Option<(KeyId, String)> = match activation.fetch_optional(write.db()).await {
        Err(error) if is_duplicate(&error) => {
            return Err(Code::Conflict.because("Another agent proved this key first. Make a new key pair.").into());
        }
        done => done?,
    };
    write.outdate_key(&key.id, &key.public.thumbprint());
    // A published agent's entry lists the keys of its directory.
    let is_published =
        sqlx::query_scalar("select exists (select from agent_profiles where agent_id = $1 and published)");
    if current.agent.status == AgentStatus::Pending || is_published.bind(&key.agent.id).fetch_one(write.db()).await? {
        write.outdate_agent(&key.agent.id).await?;
    }
    if let Some((id, thumbprint)) = &replaced {
        write.outdate_key(id, thumbprint);
    }
    if current.status == KeyStatus::Active {
        return write.commit_without_entry().await;
    }
    let after = json!({ "key_id": key.id, "replaced": replaced.map(|(id, _)| id) });
    write.commit(Change::new(Action::KeyActivated, &key.agent.id).after(after)).await
}
