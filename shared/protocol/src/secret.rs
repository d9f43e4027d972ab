//! Bearer secrets: 256 random bits, shown once, stored as SHA-256.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

/// Shown once; only its SHA-256 is stored.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Secret(String);

pub type Hash = [u8; 32];

impl Secret {
    pub fn random(prefix: &str) -> Self {
        Self(crate::id::random(prefix, 52))
    }

    /// Secrets are lower-case base32, so forgiving case and a pasted line ending costs no strength.
    pub fn hash(&self) -> Hash {
        sha256(self.0.trim().to_ascii_lowercase())
    }

    pub fn expose(&self) -> &str {
        self.0.trim()
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Compares in a time that depends on the lengths alone.
pub fn is_same(one: &str, other: &str) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(one.as_bytes(), other.as_bytes()).is_ok()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> Hash {
    Sha256::digest(bytes).into()
}
