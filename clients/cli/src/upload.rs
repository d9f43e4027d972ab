//! A key that an issuer has been sent, and signing its challenges.

use notahuman_protocol::{
    Status, Timestamp,
    challenge::{Challenge, Purpose},
    id::{AgentId, KeyId},
    key::PrivateKey,
    proof::Proof,
    verification::Verification,
};
use reqwest::Method;
use serde::Deserialize;

use crate::{Error, Issuer, KeyState, Result, StoredKey};

#[derive(Deserialize)]
pub(crate) struct Upload {
    pub agent: UploadedAgent,
    pub key: UploadedKey,
    pub challenge: Challenge,
}

#[derive(Deserialize)]
pub(crate) struct UploadedAgent {
    pub directory_url: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct UploadedKey {
    id: KeyId,
    agent_id: AgentId,
    pub expires_at: Option<Timestamp>,
}

impl Upload {
    pub fn stored(&self, private_key: PrivateKey, replaces: Option<KeyId>) -> StoredKey {
        StoredKey {
            state: KeyState::Unconfirmed,
            agent_id: self.key.agent_id.clone(),
            key_id: self.key.id.clone(),
            private_key,
            challenge_id: Some(self.challenge.challenge_id.clone()),
            replaces,
        }
    }
}

pub(crate) async fn activate(issuer: &Issuer, challenge: &Challenge, key: &StoredKey) -> Result<()> {
    issuer.check_own(challenge, &challenge.challenge_id)?;
    if challenge.purpose != Purpose::Registration || challenge.intent.as_deref() != Some(key.key_id.as_str()) {
        return Err(Error::Unsafe("the issuer's challenge is not for registering this key".into()));
    }
    if challenge.status == Status::Verified { Ok(()) } else { sign_and_send(issuer, challenge, key).await.map(drop) }
}

pub(crate) async fn sign_and_send(issuer: &Issuer, challenge: &Challenge, key: &StoredKey) -> Result<Verification> {
    let proof = Proof::sign(challenge, &key.agent_id, &key.key_id, &key.private_key, Timestamp::now().seconds());
    issuer.send(issuer.request(Method::POST, "/verify").json(&proof)).await
}
