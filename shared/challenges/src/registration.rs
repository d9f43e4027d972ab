//! The challenge whose proof activates a key.

use notahuman_common::{Result, fair::Tenant};
use notahuman_protocol::{
    challenge::Challenge,
    id::{AgentId, KeyId},
};
use notahuman_registry::{
    Author,
    agents::Agent,
    keys::{self, Key, REGISTRATION_TTL, UncommittedKey},
};
use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Challenges, record::Terms};

#[derive(Serialize, ToSchema)]
pub struct Upload {
    pub agent: Agent,
    pub key: Key,
    /// Sign it with the key to activate that.
    pub challenge: Challenge,
    /// The agent's id at any other deployment. Null unless it is published.
    pub directory_url: Option<String>,
}

impl Upload {
    fn new(challenges: &Challenges, agent: Agent, key: Key, challenge: Challenge) -> Self {
        let agent = agent.at(&challenges.issuer);
        Self { directory_url: agent.directory_url.clone(), agent, key, challenge }
    }
}

/// Makes the key's challenge, and only then commits the key.
pub async fn begin(challenges: &Challenges, uploaded: UncommittedKey<'_>) -> Result<Upload> {
    let challenge = issue(challenges, uploaded.owner(), &uploaded.key.id).await?;
    let (agent, key) = uploaded.commit().await?;
    Ok(Upload::new(challenges, agent, key, challenge))
}

/// For a short-lived key that is stored already. If it gets no challenge, it only runs out.
pub async fn begin_for_workload(challenges: &Challenges, owner: Uuid, agent: Agent, key: Key) -> Result<Upload> {
    let challenge = issue(challenges, owner, &key.id).await?;
    Ok(Upload::new(challenges, agent, key, challenge))
}

/// A fresh challenge for a key that is still pending.
pub async fn renew(challenges: &Challenges, author: &Author, agent_id: &AgentId, id: &KeyId) -> Result<Challenge> {
    keys::allow_challenge(&challenges.registry, author, agent_id, id).await?;
    issue(challenges, author.organization, id).await
}

async fn issue(challenges: &Challenges, owner: Uuid, id: &KeyId) -> Result<Challenge> {
    let (origin, intent) = (challenges.issuer.clone(), Some(id.to_string()));
    let terms = Terms::new(None, origin, "register_key".to_owned(), intent, REGISTRATION_TTL);
    challenges.create(terms, &Tenant::Account(owner)).await
}
