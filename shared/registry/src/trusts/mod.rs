//! Trusts: which of a platform's tokens let their holders add a short-lived key to an agent.

mod input;
mod key_set;
mod token;

use notahuman_audit::{Action, Author, Change};
use notahuman_common::{Result, fair::Tenant, limits::Limit};
use notahuman_protocol::{
    Code, Timestamp,
    id::{self, AgentId},
};
use serde::Serialize;
use serde_json::{Value, json};
use sqlx::{PgExecutor, types::Json};
use tracing::instrument;
use utoipa::ToSchema;

use crate::{
    Registry,
    agents::{self, Agent},
    profiles,
};

pub use input::{Conditions, NewTrust, normalise_issuer};
pub use key_set::KeySet;
pub use token::UnverifiedToken;

const MAX_TRUSTS: usize = 20;

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct Trust {
    pub id: String,
    pub agent_id: AgentId,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub conditions: Conditions,
    /// Whether the controller keeps it, for the service account of an `Agent` resource.
    pub managed: bool,
    /// How many of its keys work now.
    #[sqlx(default)]
    pub live_keys: i64,
    pub created_at: Timestamp,
    /// When a token last got a key by it.
    pub last_used_at: Option<Timestamp>,
}

impl Trust {
    /// For the audit log, where the target is the agent. It names the listed keys and does not repeat them.
    fn summary(&self) -> Value {
        let Conditions { issuer, subject, claims, jwks } = &self.conditions;
        let kids = jwks.as_ref().map(|set| set.keys.iter().map(|key| &key.kid).collect::<Vec<_>>());
        json!({ "trust_id": self.id, "issuer": issuer, "subject": subject, "claims": claims, "kids": kids })
    }
}

/// Newest first.
pub async fn list(registry: &Registry, agent: &Agent) -> Result<Vec<Trust>> {
    load(&registry.db, agent).await
}

#[instrument(name = "trusts.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
async fn load(db: impl PgExecutor<'_>, agent: &Agent) -> Result<Vec<Trust>> {
    let trusts = sqlx::query_as(
        "select *, (select count(*) from workload_keys where trust_id = id and status = 'active' and expires_at > now())
         as live_keys from trusts where agent_id = $1 order by created_at desc",
    );
    Ok(trusts.bind(&agent.id).fetch_all(db).await?)
}

pub async fn create(registry: &Registry, author: &Author, agent_id: &AgentId, new: Conditions) -> Result<Trust> {
    insert(registry, author, agent_id, new, false).await
}

#[instrument(name = "trusts.create", skip_all)]
async fn insert(registry: &Registry, author: &Author, id: &AgentId, new: Conditions, managed: bool) -> Result<Trust> {
    let mut write = registry.write(author).await?;
    let agent = agents::find_unrevoked(write.db(), author.organization, id).await?;
    let others = load(write.db(), &agent).await?;
    if others.len() >= MAX_TRUSTS {
        return Err(Code::Conflict.because("An agent has at most 20 trusts. Delete one first.").into());
    }
    // Deleting one of two would seem to end a trust that goes on.
    if others.iter().any(|other| other.conditions == new && other.managed == managed) {
        return Err(Code::Conflict.because("The agent has this trust already.").into());
    }
    let insert = sqlx::query_as(
        "insert into trusts (id, agent_id, issuer, subject, claims, jwks, managed) values ($1, $2, $3, $4, $5, $6, $7)
         returning *",
    );
    let insert = insert.bind(id::random("trust_", 16)).bind(id).bind(&new.issuer).bind(&new.subject);
    let insert = insert.bind(Json(&new.claims)).bind(new.jwks.as_ref().map(Json)).bind(managed);
    let trust: Trust = insert.fetch_one(write.db()).await?;
    let change = Change::new(Action::TrustCreated, id).after(trust.summary());
    registry.limits.by_bytes(Limit::AuditUser, &Tenant::Account(author.organization), change.bytes()).await?;
    write.commit(change).await?;
    Ok(trust)
}

/// Also revokes its keys.
#[instrument(name = "trusts.delete", skip_all)]
pub async fn delete(registry: &Registry, author: &Author, agent_id: &AgentId, id: &str) -> Result<()> {
    let mut write = registry.write(author).await?;
    let agent = agents::load(write.db(), author.organization, agent_id).await?;
    let trusts = load(write.db(), &agent).await?;
    let trust = trusts.iter().find(|trust| trust.id.eq_ignore_ascii_case(id.trim())).ok_or(Code::NotFound)?;
    profiles::end_trusts(&mut write, agent_id, Some(&trust.id)).await?;
    write.commit(Change::new(Action::TrustDeleted, agent_id).before(trust.summary())).await
}

/// Makes `wanted` the one trust that the controller keeps for the agent. A change of the cluster's keys ends no pod's.
#[instrument(name = "trusts.manage", skip_all)]
pub async fn manage(registry: &Registry, author: &Author, agent: &Agent, wanted: Option<Conditions>) -> Result<()> {
    let kept = list(registry, agent).await?.into_iter().find(|trust| trust.managed);
    match (kept, wanted) {
        (Some(kept), Some(wanted)) if kept.conditions == wanted => Ok(()),
        (Some(mut kept), Some(wanted))
            if (&kept.conditions.issuer, &kept.conditions.subject) == (&wanted.issuer, &wanted.subject) =>
        {
            let mut write = registry.write(author).await?;
            let update = sqlx::query("update trusts set jwks = $2 where id = $1").bind(&kept.id);
            update.bind(wanted.jwks.as_ref().map(Json)).execute(write.db()).await?;
            let change = Change::new(Action::TrustUpdated, &agent.id).before(kept.summary());
            kept.conditions = wanted;
            write.commit(change.after(kept.summary())).await
        }
        (kept, wanted) => {
            if let Some(kept) = kept {
                delete(registry, author, &agent.id, &kept.id).await?;
            }
            let Some(wanted) = wanted else { return Ok(()) };
            insert(registry, author, &agent.id, wanted, true).await.map(drop)
        }
    }
}
