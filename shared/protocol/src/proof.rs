//! The registry's proof: a signature over a base built from the challenge.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Code, Refusal,
    challenge::Challenge,
    id::{AgentId, KeyId},
    key::{PrivateKey, base64url},
};

/// How far a signature's `created` may be from the server's clock, either way, in seconds.
pub const CLOCK_WINDOW: u64 = 300;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Proof {
    pub challenge_id: String,
    pub agent_id: String,
    pub key_id: String,
    /// The Ed25519 signature over the base, in base64url.
    pub signature: String,
    /// Unix seconds, as in the base.
    pub created: i64,
}

impl Proof {
    /// Signs whatever it is given: the caller must first have checked the challenge's issuer, origin and purpose.
    pub fn sign(challenge: &Challenge, agent: &AgentId, key_id: &KeyId, key: &PrivateKey, created: i64) -> Self {
        Self {
            challenge_id: challenge.challenge_id.to_string(),
            agent_id: agent.to_string(),
            key_id: key_id.to_string(),
            signature: base64url(key.sign(&signature_base(challenge, agent, key_id, created)).to_bytes()),
            created,
        }
    }
}

pub fn signature_base(challenge: &Challenge, agent: &AgentId, key_id: &KeyId, created: i64) -> String {
    let Challenge { issuer, challenge_id, nonce, origin, action, .. } = challenge;
    let purpose = challenge.purpose.as_str();
    let site_key = challenge.site_key.as_ref().map_or("", |key| key.as_str());
    let intent = challenge.intent.as_deref().unwrap_or_default();
    format!(
        r#""issuer": {issuer}
"challenge": {challenge_id}
"nonce": {nonce}
"purpose": {purpose}
"origin": {origin}
"site-key": {site_key}
"action": {action}
"intent": {intent}
"agent": {agent}
"@signature-params": ("issuer" "challenge" "nonce" "purpose" "origin" "site-key" "action" "intent" "agent");created={created};keyid="{key_id}";alg="ed25519";tag="notahuman-v1""#
    )
}

pub fn check_created(created: i64, now: i64) -> Result<(), Refusal> {
    if created.abs_diff(now) > CLOCK_WINDOW { Err(Code::SignatureExpired.with("server_time", now)) } else { Ok(()) }
}
