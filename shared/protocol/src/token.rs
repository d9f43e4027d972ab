//! The token: a JWT signed with Ed25519.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Mode,
    id::{ChallengeId, SiteKey},
    verification::Method,
};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = TokenClaims)]
pub struct Claims {
    /// The issuer's origin.
    pub iss: String,
    /// The agent's id.
    pub sub: String,
    pub aud: SiteKey,
    pub jti: ChallengeId,
    pub iat: i64,
    pub exp: i64,
    pub mode: Mode,
    pub method: Method,
    pub origin: String,
    pub action: String,
    pub intent: Option<String>,
    pub agent_name: String,
    /// A domain that the agent has proven to be its own, or null.
    // It is written as an extra claim, so that a replica which does not know it still rebuilds the token.
    #[serde(skip_serializing_if = "always")]
    pub agent_domain: Option<String>,
}

fn always<T>(_: &T) -> bool {
    true
}

/// Claims beyond [`Claims`], by name.
pub type ExtraClaims = BTreeMap<String, serde_json::Value>;

/// The extra claim that is read as [`Claims::agent_domain`].
pub const DOMAIN_CLAIM: &str = "agent_domain";

impl Claims {
    /// The token up to its signature. Equal claims give equal text, so a token can be stored as its signature alone.
    ///
    /// `jsonwebtoken` cannot give this: it encodes only with the private key, which the challenge service lacks.
    pub fn signing_input(&self, kid: &str, extra: &ExtraClaims) -> String {
        #[derive(Serialize)]
        struct Payload<'a> {
            #[serde(flatten)]
            claims: &'a Claims,
            #[serde(flatten)]
            extra: &'a ExtraClaims,
        }

        let mut json = Vec::with_capacity(512);
        serde_json::to_writer(&mut json, &Payload { claims: self, extra }).expect("claims are plain data");
        let mut input = String::with_capacity(json.len() * 4 / 3 + 160);
        URL_SAFE_NO_PAD.encode_string([r#"{"alg":"EdDSA","typ":"JWT","kid":""#, kid, r#""}"#].concat(), &mut input);
        input.push('.');
        URL_SAFE_NO_PAD.encode_string(json, &mut input);
        input
    }

    /// What a token says of itself, before anything has vouched for it.
    pub fn unverified(token: &str) -> Option<Self> {
        jsonwebtoken::dangerous::insecure_decode_claims(token).ok()
    }
}

pub fn with_signature(mut signing_input: String, signature: &[u8]) -> String {
    signing_input.push('.');
    URL_SAFE_NO_PAD.encode_string(signature, &mut signing_input);
    signing_input
}
