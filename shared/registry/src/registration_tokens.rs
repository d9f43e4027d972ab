//! Registration tokens: how an agent adds its own key without its owner's session.

use notahuman_audit::{self as audit, Action, Actor, Author, Change};
use notahuman_common::{Result, limits::Limit, stores::postgres};
use notahuman_protocol::{
    Code, Mode, Timestamp,
    id::AgentId,
    key::PublicKey,
    secret::{Hash, Secret},
};
use serde::Serialize;
use serde_json::json;
use sqlx::{PgConnection, Postgres, Transaction};
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Registry,
    agents::{self, NewAgent},
    keys::{self, NewKey, REGISTRATION_TTL, UncommittedKey},
};

const MAX_UNUSED_TOKENS: i64 = 100;

#[derive(Serialize, ToSchema)]
pub struct RegistrationToken {
    pub registration_token: Secret,
    pub agent_id: AgentId,
    pub expires_at: Timestamp,
}

/// No replica caches tokens, so this takes no lock but its agent's row.
#[instrument(name = "registration_tokens.issue", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn issue(registry: &Registry, author: &Author, agent_id: &AgentId) -> Result<RegistrationToken> {
    let mut transaction = hold_agent(registry, author, agent_id).await?;
    let token = insert(&mut transaction, agent_id).await?;
    let change =
        Change::new(Action::RegistrationTokenCreated, agent_id).after(json!({ "expires_at": token.expires_at }));
    audit::commit(transaction, author, change).await.map(|()| token)
}

/// Creates an agent and its first token, as one change.
#[instrument(name = "agents.create", skip_all)]
pub async fn issue_for_new_agent(registry: &Registry, author: &Author, new: NewAgent) -> Result<RegistrationToken> {
    let mut write = agents::begin_creation(registry, author).await?;
    let (agent, change) = agents::insert(&mut write, new).await?;
    let token = insert(write.db(), &agent.id).await?;
    write.commit(change).await.map(|()| token)
}

/// Voids the agent's unused tokens, and says how many of them were still good.
pub async fn void(registry: &Registry, author: &Author, agent_id: &AgentId) -> Result<i64> {
    let mut transaction = hold_agent(registry, author, agent_id).await?;
    let voided = agents::delete_tokens(&mut *transaction, agent_id).await?;
    let change = Change::new(Action::RegistrationTokenVoided, agent_id).after(json!({ "voided": voided }));
    audit::commit(transaction, author, change).await.map(|()| voided)
}

/// A transaction in which the agent stays the author's, so that no token outlives a transfer.
async fn hold_agent(registry: &Registry, author: &Author, id: &AgentId) -> Result<Transaction<'static, Postgres>> {
    let mut transaction = postgres::begin(&registry.db).await?;
    let hold = sqlx::query("select from agents where id = $1 and owner_id = $2 for share");
    hold.bind(id).bind(author.organization).execute(&mut *transaction).await?;
    agents::find_unrevoked(&mut *transaction, author.organization, id).await?;
    Ok(transaction)
}

async fn insert(db: &mut PgConnection, agent_id: &AgentId) -> Result<RegistrationToken> {
    let token = Secret::random("reg_");
    let insert = sqlx::query_scalar(
        "with swept as (delete from registration_tokens where agent_id = $2 and expires_at < now())
         insert into registration_tokens select $1, $2, now() + make_interval(secs => $3)
         where (select count(*) from registration_tokens where agent_id = $2 and expires_at >= now()) < $4
         returning expires_at",
    );
    let insert = insert.bind(token.hash()).bind(agent_id).bind(f64::from(REGISTRATION_TTL)).bind(MAX_UNUSED_TOKENS);
    let expires_at = insert.fetch_optional(db).await?.ok_or_else(|| {
        Code::Conflict.because("An agent has at most 100 unused registration tokens. Use or void them first.")
    })?;
    Ok(RegistrationToken { registration_token: token, agent_id: agent_id.clone(), expires_at })
}

/// A good token, and the key that came with it.
pub struct Redemption {
    pub owner: Uuid,
    agent_id: AgentId,
    hash: Hash,
    public: PublicKey,
    new: NewKey,
}

/// This takes no lock, so that strangers cannot queue for the registry's.
#[instrument(name = "registration_tokens.check", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn check(registry: &Registry, token: &Secret, new: NewKey) -> Result<Redemption> {
    let (public, hash) = (new.public()?, token.hash());
    let holder = sqlx::query_as(
        "select agent_id, owner_id from registration_tokens join agents on id = agent_id
         where hash = $1 and expires_at > now() and owner_id is not null",
    );
    let (agent_id, owner) =
        holder.bind(hash).fetch_optional(&registry.db).await?.ok_or(Code::RegistrationTokenInvalid)?;
    Ok(Redemption { owner, agent_id, hash, public, new })
}

/// Adds the key. The token is used up in the same transaction, so if the key is refused, the token is still good.
#[instrument(name = "registration_tokens.redeem", skip_all)]
pub async fn redeem(registry: &Registry, redemption: Redemption) -> Result<UncommittedKey<'_>> {
    let Redemption { owner, agent_id, hash, public, new } = redemption;
    registry.limits.by_id(Limit::RegistrationAgent, agent_id.as_str(), Mode::Live).await?;
    let mut write = registry.write(&Author::new(owner, Actor::Agent(agent_id.clone()))).await?;
    let used = sqlx::query("delete from registration_tokens where hash = $1").bind(hash).execute(write.db()).await?;
    if used.rows_affected() == 0 {
        return Err(Code::RegistrationTokenInvalid.into());
    }
    keys::add(write, &agent_id, public, new).await
}
