//! The keys that an agent has at one issuer.

use notahuman_protocol::{
    id::{AgentId, ChallengeId, KeyId},
    key::PrivateKey,
};
use serde::{Deserialize, Serialize};

/// Every key that the issuer may have activated. None is ever dropped.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Registration {
    pub keys: Vec<StoredKey>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredKey {
    pub state: KeyState,
    pub agent_id: AgentId,
    pub key_id: KeyId,
    pub private_key: PrivateKey,
    /// The registration challenge of an unconfirmed key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub challenge_id: Option<ChallengeId>,
    /// The key that the issuer revokes on activating this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<KeyId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyState {
    Active,
    /// Uploaded, but the answer that activates it never came.
    Unconfirmed,
    Replaced,
}

impl Registration {
    /// The active key; failing that the newest unconfirmed one, which the issuer may well have activated.
    pub fn signing_key(&self) -> Option<&StoredKey> {
        self.newest(KeyState::Active).or_else(|| self.newest(KeyState::Unconfirmed))
    }

    pub fn newest(&self, state: KeyState) -> Option<&StoredKey> {
        self.keys.iter().rfind(|key| key.state == state)
    }
}
