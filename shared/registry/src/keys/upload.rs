//! Adding a public key to an agent.

use notahuman_audit::{Action, Author};
use notahuman_common::Result;
use notahuman_protocol::{
    Code,
    httpsig::is_published_test_key,
    id::{AgentId, KeyId},
    key::PublicKey,
    parse_field,
    text::{Label, non_empty},
};
use serde::Deserialize;
use serde_json::Value;
use sqlx::PgExecutor;
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use super::Key;
use crate::{
    KeyStatus, Registry, Write,
    agents::{self, Agent},
};

const MAX_KEYS: usize = 5;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    /// An Ed25519 public key: 32 bytes or SPKI in base64, a PEM `PUBLIC KEY`, or an OKP JWK.
    pub public_key: Value,
    pub label: Option<Label>,
    /// A key of the same agent, which is revoked at the moment when this one is proven. The two count as one of the five.
    pub replaces: Option<KeyId>,
}

/// A pending key whose write is still open, so that none is ever stored without a challenge that can activate it.
pub struct UncommittedKey<'a> {
    write: Write<'a>,
    agent: Agent,
    pub key: Key,
}

impl UncommittedKey<'_> {
    pub fn owner(&self) -> Uuid {
        self.write.author.organization
    }

    pub async fn commit(self) -> Result<(Agent, Key)> {
        self.write.commit(self.key.change(Action::KeyAdded)).await?;
        Ok((self.agent, self.key))
    }
}

impl NewKey {
    /// Checks the texts as the API checks a body.
    pub fn parse(public_key: &str, label: &str) -> Result<Self> {
        Ok(Self { public_key: public_key.into(), label: Some(parse_field("label", label)?), replaces: None })
    }

    pub(crate) fn public(&self) -> Result<PublicKey> {
        let key = match &self.public_key {
            Value::String(text) => PublicKey::from_text(text),
            jwk @ Value::Object(_) => PublicKey::from_jwk(jwk),
            _ => Err(Code::ValidationFailed.at("public_key", "expected a string or a JWK")),
        }?;
        if is_published_test_key(&key) {
            return Err(Code::KeyInvalid
                .because("This is a test key from an RFC, which anyone can sign with. Make your own.")
                .into());
        }
        Ok(key)
    }
}

#[instrument(name = "keys.upload", skip_all)]
pub async fn upload<'a>(
    registry: &'a Registry,
    author: &Author,
    agent_id: &AgentId,
    new: NewKey,
) -> Result<UncommittedKey<'a>> {
    let public = new.public()?;
    add(registry.write(author).await?, agent_id, public, new).await
}

pub(crate) async fn add<'a>(
    mut write: Write<'a>,
    agent_id: &AgentId,
    public: PublicKey,
    new: NewKey,
) -> Result<UncommittedKey<'a>> {
    let owner = write.author.organization;
    let agent = agents::find_unrevoked(write.db(), owner, agent_id).await?;
    check_unused(write.db(), owner, &public.thumbprint()).await?;
    let replaces = key_to_replace(&mut write, &agent, new.replaces).await?;
    make_room(&mut write, &agent, replaces.as_ref()).await?;
    let id = KeyId::random();
    let insert = sqlx::query(
        "with key as (insert into agent_keys (id, agent_id, public_key, thumbprint, label) values ($1, $2, $3, $4, $5))
         insert into key_replacements (key_id, replaces) select $1, $6 where $6 is not null",
    );
    insert
        .bind(&id)
        .bind(agent_id)
        .bind(public.encode())
        .bind(public.thumbprint())
        .bind(non_empty(new.label))
        .bind(replaces)
        .execute(write.db())
        .await?;
    let key = super::find(write.db(), &agent, &id).await?;
    write.outdate_key(&id, &key.key_thumbprint);
    Ok(UncommittedKey { write, agent, key })
}

/// Another organisation's pending copy blocks nothing: anyone can upload a public key, but only its holder can prove it.
pub(crate) async fn check_unused(db: impl PgExecutor<'_>, owner: Uuid, thumbprint: &str) -> Result<()> {
    let is_used = sqlx::query_scalar(
        "select exists (select from agent_keys where thumbprint = $1 and activated_at is not null)
             or exists (select from workload_keys where thumbprint = $1 and activated_at is not null)
             or exists (select from agent_keys k join agents a on a.id = agent_id
                        where thumbprint = $1 and k.status = 'pending' and owner_id = $2)",
    );
    if is_used.bind(thumbprint).bind(owner).fetch_one(db).await? {
        return Err(Code::Conflict.because("This key is registered already, or once was. Make a new key pair.").into());
    }
    Ok(())
}

/// The active key that `replaces` names. One that is revoked already leaves nothing to do.
async fn key_to_replace(write: &mut Write<'_>, agent: &Agent, replaces: Option<KeyId>) -> Result<Option<KeyId>> {
    let Some(id) = replaces else { return Ok(None) };
    let refusal = match super::load(write.db(), agent, &id).await?.map(|key| key.status) {
        Some(KeyStatus::Active) => return Ok(Some(id)),
        Some(KeyStatus::Revoked) => return Ok(None),
        Some(KeyStatus::Pending) => {
            Code::KeyPending.because("The key in `replaces` is pending. Name an active key, or leave it out.")
        }
        None => Code::KeyUnknown.because("The key in `replaces` is not this agent's. Check its id, or leave it out."),
    };
    Err(refusal.into())
}

/// An active key shares its place with one pending replacement, the latest, so an unfinished rotation can be begun again.
async fn make_room(write: &mut Write<'_>, agent: &Agent, replaces: Option<&KeyId>) -> Result<()> {
    let mut keys = super::load_listed(write.db(), agent).await?;
    keys.retain(|key| key.status != KeyStatus::Revoked);
    if replaces.is_some() {
        return match keys.iter().find(|key| key.replaces.as_ref() == replaces) {
            Some(earlier) => super::mark_revoked(write, earlier).await,
            None => Ok(()),
        };
    }
    let shares_a_place = |key: &Key| keys.iter().any(|old| key.replaces.as_ref() == Some(&old.id));
    if keys.iter().filter(|key| !shares_a_place(key)).count() >= MAX_KEYS { Err(Code::KeyLimit.into()) } else { Ok(()) }
}
