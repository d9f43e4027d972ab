//! Agents' keys. A key is pending until it has signed its registration challenge.

mod activate;
mod upload;
mod workload;

pub use activate::activate;
use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::{
    Code, Timestamp,
    id::{AgentId, KeyId},
};
use serde::Serialize;
use serde_json::json;
use sqlx::PgExecutor;
use tracing::instrument;
use utoipa::ToSchema;

use crate::{
    KeyStatus, Registry, Write,
    agents::{self, Agent},
};

pub use upload::{NewKey, UncommittedKey, upload};
pub(crate) use upload::{add, check_unused};

/// The life of a registration challenge and of a registration token, in seconds.
pub const REGISTRATION_TTL: u32 = 15 * 60;

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct Key {
    pub id: KeyId,
    pub agent_id: AgentId,
    pub algorithm: String,
    /// The 32 bytes in base64url.
    pub public_key: String,
    /// RFC 7638; the `keyid` of a Web Bot Auth signature.
    #[sqlx(rename = "thumbprint")]
    pub key_thumbprint: String,
    pub label: Option<String>,
    pub status: KeyStatus,
    /// While it is pending, the key that proving it revokes.
    #[sqlx(default)]
    pub replaces: Option<KeyId>,
    /// Only a workload's key has one.
    #[sqlx(default)]
    pub expires_at: Option<Timestamp>,
    /// The trust by which a workload added it, until that is deleted.
    #[sqlx(default)]
    pub trust_id: Option<String>,
    /// The `sub` of that workload's token.
    #[sqlx(default)]
    pub subject: Option<String>,
    pub created_at: Timestamp,
    pub activated_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
    #[sqlx(default)]
    pub last_used_at: Option<Timestamp>,
}

impl Key {
    /// An entry about this key. Its target is the agent, whose history it belongs to.
    fn change(&self, action: Action) -> Change {
        Change::new(action, &self.agent_id).after(json!({ "key_id": self.id, "label": self.label }))
    }
}

macro_rules! select_keys {
    ($from:literal, $rest:literal) => {
        sqlx::query_as(concat!(
            "select k.*, 'Ed25519' as algorithm, last_used_at, replaces from ",
            $from,
            " k left join key_usage u on u.key_id = id left join key_replacements r on r.key_id = id and status = 'pending' ",
            $rest
        ))
    };
}

/// The keys that are not revoked, and the latest that are: first the permanent ones, and then those of workloads.
pub async fn list(registry: &Registry, agent: &Agent) -> Result<Vec<Key>> {
    let mut keys = list_permanent(registry, agent).await?;
    keys.extend(workload::list(&registry.db, &agent.id).await?);
    Ok(keys)
}

pub async fn list_permanent(registry: &Registry, agent: &Agent) -> Result<Vec<Key>> {
    load_listed(&registry.db, agent).await
}

#[instrument(name = "keys.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn load_listed(db: impl PgExecutor<'_>, agent: &Agent) -> Result<Vec<Key>> {
    Ok(select_keys!("listed_keys($1)", "order by created_at desc").bind(&agent.id).fetch_all(db).await?)
}

/// Any permanent key of the agent, listed or not.
pub async fn get(registry: &Registry, agent: &Agent, id: &KeyId) -> Result<Option<Key>> {
    load(&registry.db, agent, id).await
}

#[instrument(name = "keys.get", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
async fn load(db: impl PgExecutor<'_>, agent: &Agent, id: &KeyId) -> Result<Option<Key>> {
    Ok(select_keys!("agent_keys", "where agent_id = $1 and id = $2")
        .bind(&agent.id)
        .bind(id)
        .fetch_optional(db)
        .await?)
}

async fn find(db: impl PgExecutor<'_>, agent: &Agent, id: &KeyId) -> Result<Key> {
    Ok(load(db, agent, id).await?.ok_or(Code::NotFound)?)
}

/// Those of `agents` that have an active key, or a trust by which to get one.
#[instrument(name = "keys.holders", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn holders(registry: &Registry, agents: &[Agent]) -> Result<Vec<AgentId>> {
    let ids: Vec<_> = agents.iter().map(|agent| agent.id.as_str()).collect();
    let holders = sqlx::query_scalar(
        "select agent_id from agent_keys where agent_id = any($1) and status = 'active'
         union select agent_id from trusts where agent_id = any($1)",
    );
    Ok(holders.bind(ids).fetch_all(&registry.db).await?)
}

/// Records that a key gets a fresh challenge. Refuses any but a pending one of this agent.
pub async fn allow_challenge(registry: &Registry, author: &Author, agent_id: &AgentId, id: &KeyId) -> Result<()> {
    let agent = agents::find_unrevoked(&registry.db, author.organization, agent_id).await?;
    let key = find(&registry.db, &agent, id).await?;
    match key.status {
        KeyStatus::Pending => {
            audit::commit(registry.db.begin().await?, author, key.change(Action::KeyChallengeRenewed)).await
        }
        KeyStatus::Active => Err(Code::Conflict.because("This key is active already, and needs no challenge.").into()),
        KeyStatus::Revoked => Err(Code::KeyRevoked.into()),
    }
}

/// Also voids the agent's registration tokens: whoever took the key may have one of those too.
#[instrument(name = "keys.revoke", skip_all)]
pub async fn revoke(registry: &Registry, author: &Author, agent_id: &AgentId, id: &KeyId) -> Result<Key> {
    let mut write = registry.write(author).await?;
    let agent = agents::find_unrevoked(write.db(), author.organization, agent_id).await?;
    if let Some(key) = workload::revoke(&mut write, agent_id, id).await? {
        return write.commit(key.change(Action::KeyRevoked)).await.map(|()| key);
    }
    let key = find(write.db(), &agent, id).await?;
    if key.status != KeyStatus::Revoked {
        mark_revoked(&mut write, &key).await?;
        agents::delete_tokens(write.db(), agent_id).await?;
    }
    let key = find(write.db(), &agent, id).await?;
    write.outdate_key(id, &key.key_thumbprint);
    write.commit(key.change(Action::KeyRevoked)).await?;
    Ok(key)
}

/// Revokes the key. One that was never active reserves nothing, so it goes once this pushes it off the agent's list.
async fn mark_revoked(write: &mut Write<'_>, key: &Key) -> Result<()> {
    let listed = sqlx::query_scalar("select id from listed_keys($1) where activated_at is null").bind(&key.agent_id);
    let listed: Vec<KeyId> = listed.fetch_all(write.db()).await?;
    // The clock, and not the transaction's start, puts revocations in the order in which they had the lock.
    let update = sqlx::query("update agent_keys set status = 'revoked', revoked_at = clock_timestamp() where id = $1");
    update.bind(&key.id).execute(write.db()).await?;
    write.outdate_key(&key.id, &key.key_thumbprint);
    let prune = sqlx::query_as(
        "delete from agent_keys where id = any($2) and id <> $3 and id not in (select id from listed_keys($1))
         returning id, thumbprint",
    );
    let pruned: Vec<(KeyId, String)> =
        prune.bind(&key.agent_id).bind(listed).bind(&key.id).fetch_all(write.db()).await?;
    for (id, thumbprint) in &pruned {
        write.outdate_key(id, thumbprint);
    }
    Ok(())
}
