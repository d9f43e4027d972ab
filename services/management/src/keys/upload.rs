//! Adding a public key to an agent.

use notahuman_common::{Core, Result, accounts::User, registry::Write};
use notahuman_protocol::{
    Code,
    challenge::Challenge,
    httpsig::is_published_test_key,
    id::{AgentId, KeyId},
    key::PublicKey,
    text::{Label, non_empty},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Key;
use crate::agents::{self, Agent};

const MAX_KEYS: i64 = 5;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    /// An Ed25519 public key: 32 bytes or SPKI in base64, a PEM `PUBLIC KEY`, or an OKP JWK.
    pub public_key: Value,
    pub label: Option<Label>,
}

#[derive(Serialize, ToSchema)]
pub struct Upload {
    pub agent: Agent,
    pub key: Key,
    /// Sign it with the key to activate that.
    pub challenge: Challenge,
}

impl NewKey {
    pub(super) fn parse(&self) -> Result<PublicKey> {
        let key = match &self.public_key {
            Value::String(text) => PublicKey::from_text(text),
            jwk @ Value::Object(_) => PublicKey::from_jwk(jwk),
            _ => Err(Code::ValidationFailed.at("public_key", "expected a string or a JWK")),
        }?;
        if is_published_test_key(&key) {
            return Err(Code::KeyInvalid
                .because("This is the test key of RFC 9421, which anyone can sign with. Make your own.")
                .into());
        }
        Ok(key)
    }
}

pub async fn upload(core: &Core, user: &User, agent_id: &AgentId, new: NewKey) -> Result<Upload> {
    let public = new.parse()?;
    add(core, core.registry.write().await?, user, agent_id, public, new.label).await
}

pub(super) async fn add(
    core: &Core,
    mut write: Write<'_>,
    owner: &User,
    agent_id: &AgentId,
    public: PublicKey,
    label: Option<Label>,
) -> Result<Upload> {
    let agent = agents::find_unrevoked(write.db(), owner, agent_id).await?;
    // Another account's pending copy blocks nothing: anyone can upload a public key, but only its holder can prove it.
    let standing = sqlx::query_as(
        "select (select count(*) from agent_keys where agent_id = $1 and status <> 'revoked'),
                exists (select from agent_keys k join agents a on a.id = agent_id
                        where thumbprint = $2 and (activated_at is not null or k.status = 'pending' and owner_id = $3))",
    );
    let (count, is_duplicate): (i64, bool) =
        standing.bind(agent_id).bind(public.thumbprint()).bind(owner.id).fetch_one(write.db()).await?;
    if is_duplicate {
        return Err(Code::Conflict.because("This key is registered already, or once was. Make a new key pair.").into());
    }
    if count >= MAX_KEYS {
        return Err(Code::KeyLimit.into());
    }
    let id = KeyId::random();
    let insert =
        sqlx::query("insert into agent_keys (id, agent_id, public_key, thumbprint, label) values ($1, $2, $3, $4, $5)");
    insert
        .bind(&id)
        .bind(agent_id)
        .bind(public.encode())
        .bind(public.thumbprint())
        .bind(non_empty(label))
        .execute(write.db())
        .await?;
    let key = super::find(write.db(), &agent, &id).await?;
    // Before the commit, so that no key is ever stored without a way to activate it.
    let challenge = super::challenge(core, &id).await?;
    write.outdate_agent(agent_id).await?;
    write.commit().await?;
    Ok(Upload { agent, key, challenge })
}
