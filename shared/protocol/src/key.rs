//! Ed25519 keys and signatures, in the forms that people and libraries hand them over.

use base64::{
    Engine,
    engine::general_purpose::{URL_SAFE_NO_PAD, URL_SAFE_PAD_INDIFFERENT},
};
pub use ed25519_dalek::Signature;
use ed25519_dalek::{
    Signer, SigningKey, VerifyingKey,
    pkcs8::{PrivateKeyInfoRef, spki::SubjectPublicKeyInfoRef},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Code, Refusal, secret::sha256};

pub fn base64url(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

/// Decodes either alphabet, padded or not, wrapped or not.
pub fn any_base64(text: &str) -> Option<Vec<u8>> {
    let url_safe = text.bytes().filter(|c| !c.is_ascii_whitespace()).map(|c| match c {
        b'+' => b'-',
        b'/' => b'_',
        other => other,
    });
    URL_SAFE_PAD_INDIFFERENT.decode(url_safe.collect::<Vec<_>>()).ok()
}

/// An Ed25519 public key that is canonical and not of small order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

fn private_key() -> Refusal {
    Code::KeyInvalid.because("This is a private key. It was not stored. Make a new pair, and send only the public key.")
}

fn other_algorithm(name: &str) -> Refusal {
    Code::KeyInvalid.because(format!("This key is for {name}. Make an Ed25519 key and send its public half."))
}

impl PublicKey {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Refusal> {
        let key = VerifyingKey::try_from(bytes).map_err(|_| Code::KeyInvalid)?;
        if key.is_weak() || key.to_edwards().compress().as_bytes() != key.as_bytes() {
            return Err(Code::KeyInvalid.because("This key is of small order or not canonical. Make a new one."));
        }
        Ok(Self(key))
    }

    /// Reads raw or SPKI base64, PEM, or a JWK as JSON text.
    pub fn from_text(text: &str) -> Result<Self, Refusal> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.starts_with('{') {
            return Self::from_jwk(&serde_json::from_str(text).map_err(|_| Code::KeyInvalid)?);
        }
        if text.contains("PRIVATE KEY-----") {
            return Err(private_key());
        }
        if text.contains("RSA PUBLIC KEY-----") {
            return Err(other_algorithm("RSA"));
        }
        if text.starts_with("ssh-") {
            return Err(Code::KeyInvalid.because(format!("This is an OpenSSH key. {}", Code::KeyInvalid.advice())));
        }
        let pem_body = text.split_once("-----BEGIN PUBLIC KEY-----").and_then(|(_, rest)| rest.split_once("-----END"));
        let bytes = any_base64(pem_body.map_or(text, |(body, _)| body)).ok_or(Code::KeyInvalid)?;
        if bytes.len() == 32 { Self::from_bytes(&bytes) } else { Self::from_der(&bytes) }
    }

    fn from_der(der: &[u8]) -> Result<Self, Refusal> {
        if PrivateKeyInfoRef::try_from(der).is_ok() {
            return Err(private_key());
        }
        let info = SubjectPublicKeyInfoRef::try_from(der).map_err(|_| Code::KeyInvalid)?;
        Err(other_algorithm(match info.algorithm.oid.to_string().as_str() {
            "1.3.101.112" => return Self::from_bytes(info.subject_public_key.raw_bytes()),
            "1.3.101.110" => "X25519",
            "1.3.101.113" => "Ed448",
            "1.2.840.10045.2.1" => "ECDSA",
            "1.2.840.113549.1.1.1" | "1.2.840.113549.1.1.10" => "RSA",
            _ => "another algorithm",
        }))
    }

    pub fn from_jwk(jwk: &Value) -> Result<Self, Refusal> {
        if !jwk["d"].is_null() {
            return Err(private_key());
        }
        Err(match (jwk["kty"].as_str(), jwk["crv"].as_str()) {
            (Some("OKP"), Some("Ed25519")) => {
                return Self::from_bytes(&jwk["x"].as_str().and_then(any_base64).ok_or(Code::KeyInvalid)?);
            }
            (Some("OKP"), Some(curve @ ("X25519" | "X448" | "Ed448"))) => other_algorithm(curve),
            (Some("RSA"), _) => other_algorithm("RSA"),
            (Some("EC"), _) => other_algorithm("ECDSA"),
            _ => Code::KeyInvalid.into(),
        })
    }

    /// The 32 bytes in base64url, as in a JWK's `x`.
    pub fn encode(&self) -> String {
        base64url(self.0)
    }

    /// The JWK thumbprint of RFC 7638.
    pub fn thumbprint(&self) -> String {
        base64url(sha256(format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{}"}}"#, self.encode())))
    }

    pub fn verifies(&self, message: &str, signature: &Signature) -> bool {
        self.0.verify_strict(message.as_bytes(), signature).is_ok()
    }

    pub fn jwk(&self, kid: String) -> Jwk {
        Jwk { kty: "OKP", crv: "Ed25519", x: self.encode(), kid, r#use: "sig", alg: "EdDSA" }
    }
}

/// An Ed25519 private key. In a file it is its seed in base64url, as in a JWK's `d`.
#[derive(Clone)]
pub struct PrivateKey(SigningKey);

impl PrivateKey {
    pub fn random() -> Self {
        Self(SigningKey::from_bytes(&rand::random()))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub fn sign(&self, message: &str) -> Signature {
        self.0.sign(message.as_bytes())
    }
}

impl Serialize for PrivateKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&base64url(self.0.to_bytes()))
    }
}

impl<'de> Deserialize<'de> for PrivateKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = any_base64(&String::deserialize(deserializer)?).and_then(|seed| seed[..].try_into().ok());
        key.map(Self).ok_or_else(|| serde::de::Error::custom("a private key is 32 bytes in base64url"))
    }
}

/// An Ed25519 public key as a JSON Web Key.
#[derive(Debug, Serialize, ToSchema)]
pub struct Jwk {
    pub kty: &'static str,
    pub crv: &'static str,
    pub x: String,
    pub kid: String,
    pub r#use: &'static str,
    pub alg: &'static str,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Jwks {
    pub keys: Vec<Jwk>,
}
