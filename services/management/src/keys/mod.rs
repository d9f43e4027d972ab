//! Agents' keys. A key is pending until it has signed its registration challenge.

mod routes;
mod tokens;
mod upload;

use notahuman_common::{Core, Result, accounts::User, live::Terms, registry::KeyStatus};
use notahuman_protocol::{
    Code, Timestamp,
    challenge::Challenge,
    id::{AgentId, KeyId},
};
pub(crate) use routes::routes;
use serde::Serialize;
use sqlx::PgExecutor;
pub use tokens::{RegistrationToken, issue_token, upload_with_token};
pub use upload::{NewKey, Upload, upload};
use utoipa::ToSchema;

use crate::agents::{self, Agent};

/// The life of a registration challenge and of a registration token, in seconds.
const REGISTRATION_TTL: u32 = 15 * 60;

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
    pub created_at: Timestamp,
    pub activated_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
    pub last_used_at: Option<Timestamp>,
}

macro_rules! select_keys {
    ($rest:literal) => {
        sqlx::query_as(concat!(
            "select *, 'Ed25519' as algorithm from agent_keys left join key_usage on key_id = id where agent_id = $1 ",
            $rest
        ))
    };
}

pub async fn list(db: impl PgExecutor<'_>, agent: &Agent) -> Result<Vec<Key>> {
    Ok(select_keys!("order by created_at desc").bind(&agent.id).fetch_all(db).await?)
}

async fn find(db: impl PgExecutor<'_>, agent: &Agent, id: &KeyId) -> Result<Key> {
    Ok(select_keys!("and id = $2").bind(&agent.id).bind(id).fetch_optional(db).await?.ok_or(Code::NotFound)?)
}

pub async fn revoke(core: &Core, user: &User, agent_id: &AgentId, id: &KeyId) -> Result<Key> {
    let mut write = core.registry.write().await?;
    let agent = agents::find_unrevoked(write.db(), user, agent_id).await?;
    let update = sqlx::query(
        "update agent_keys set status = 'revoked', revoked_at = now() where id = $1 and agent_id = $2 and status <> 'revoked'",
    );
    update.bind(id).bind(agent_id).execute(write.db()).await?;
    let key = find(write.db(), &agent, id).await?;
    write.outdate_agent(agent_id).await?;
    write.commit().await?;
    Ok(key)
}

pub async fn renew_challenge(core: &Core, user: &User, agent_id: &AgentId, id: &KeyId) -> Result<Challenge> {
    let agent = agents::find_unrevoked(&core.db, user, agent_id).await?;
    match find(&core.db, &agent, id).await?.status {
        KeyStatus::Pending => challenge(core, id).await,
        KeyStatus::Active => Err(Code::Conflict.because("This key is active already, and needs no challenge.").into()),
        KeyStatus::Revoked => Err(Code::KeyRevoked.into()),
    }
}

async fn challenge(core: &Core, id: &KeyId) -> Result<Challenge> {
    let terms =
        Terms::new(None, core.issuer.clone(), "register_key".to_owned(), Some(id.to_string()), REGISTRATION_TTL);
    Ok(core.live.create(terms).await?.challenge(&core.issuer, Timestamp::now()))
}
