//! The public keys that a platform signs its tokens with.

use jsonwebtoken::{Algorithm, DecodingKey};
use notahuman_protocol::{
    Invalid,
    key::{PublicKey, any_base64, base64url},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

const MAX_KID_BYTES: usize = 200;

/// A JSON Web Key Set, with only the keys and members that checking a token needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KeySet {
    #[schema(value_type = Vec<Object>)]
    pub(super) keys: Vec<PlatformKey>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct PlatformKey {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kid: Option<String>,
    #[serde(flatten)]
    material: Material,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kty")]
enum Material {
    #[serde(rename = "RSA")]
    Rsa { n: String, e: String },
    #[serde(rename = "EC")]
    Ecdsa { crv: String, x: String, y: String },
    #[serde(rename = "OKP")]
    Ed25519 { crv: String, x: String },
}

impl KeySet {
    /// Passes over keys of other kinds, which a platform may publish too.
    pub fn parse(set: &Value) -> Result<Self, Invalid> {
        let listed =
            set["keys"].as_array().ok_or(Invalid::new("expected a key set: an object with a list of `keys`"))?;
        if listed.iter().any(|key| key.get("d").or(key.get("k")).is_some()) {
            return Err(Invalid::new("it holds a private or shared key, and must have only public ones"));
        }
        let keys: Vec<_> = listed.iter().filter_map(PlatformKey::parse).collect();
        if keys.is_empty() {
            return Err(Invalid::new("it has no signing key of RSA with 2048 to 4096 bits, P-256 or Ed25519"));
        }
        Ok(Self { keys })
    }

    /// Its size as JSON.
    pub fn bytes(&self) -> usize {
        serde_json::to_string(self).map_or(0, |text| text.len())
    }
}

impl PlatformKey {
    fn parse(jwk: &Value) -> Option<Self> {
        let Self { kid, material } = Self::deserialize(jwk).ok()?;
        let material = match material {
            Material::Rsa { n, e } => Material::Rsa { n: integer(&n, 256..=512)?, e: integer(&e, 1..=4)? },
            Material::Ecdsa { crv, x, y } if crv == "P-256" => {
                Material::Ecdsa { crv, x: coordinate(&x)?, y: coordinate(&y)? }
            }
            Material::Ed25519 { crv, x } if crv == "Ed25519" => {
                Material::Ed25519 { crv, x: PublicKey::from_bytes(&any_base64(&x)?).ok()?.encode() }
            }
            _ => return None,
        };
        let is_for_signing = jwk.get("use").is_none_or(|purpose| purpose == "sig");
        let has_fit_id = kid.as_ref().is_none_or(|kid| kid.len() <= MAX_KID_BYTES && !kid.contains(char::is_control));
        (is_for_signing && has_fit_id).then_some(Self { kid, material })
    }

    /// Each kind of key has one algorithm, so a token cannot choose how a key is read.
    pub fn algorithm(&self) -> Algorithm {
        match self.material {
            Material::Rsa { .. } => Algorithm::RS256,
            Material::Ecdsa { .. } => Algorithm::ES256,
            Material::Ed25519 { .. } => Algorithm::EdDSA,
        }
    }

    pub fn verifies(&self, message: &str, signature: &str) -> bool {
        let key = match &self.material {
            Material::Rsa { n, e } => DecodingKey::from_rsa_components(n, e),
            Material::Ecdsa { x, y, .. } => DecodingKey::from_ec_components(x, y),
            Material::Ed25519 { x, .. } => DecodingKey::from_ed_components(x),
        };
        key.and_then(|key| jsonwebtoken::crypto::verify(signature, message.as_bytes(), &key, self.algorithm()))
            .unwrap_or(false)
    }
}

/// Without the leading zero that some libraries write.
fn integer(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<String> {
    let bytes: Vec<_> = any_base64(text)?.into_iter().skip_while(|byte| *byte == 0).collect();
    lengths.contains(&bytes.len()).then(|| base64url(bytes))
}

fn coordinate(text: &str) -> Option<String> {
    any_base64(text).filter(|bytes| bytes.len() == 32).map(base64url)
}
