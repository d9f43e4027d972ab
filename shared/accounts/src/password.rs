//! Passwords, hashed with argon2id. A hash takes 19 MiB, so few run at once, off the async threads.

use std::time::Duration;

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use axum::http::StatusCode;
use notahuman_common::{Error, Result};
use tokio::sync::Semaphore;

use crate::AuthError;

/// One at a time, which is some 50 a second, leaves the other cores to verification during a flood of sign-ins.
static HASHERS: Semaphore = Semaphore::const_new(1);
static QUEUE: Semaphore = Semaphore::const_new(64);

/// 8 to 256 characters.
pub struct Password(String);

impl Password {
    pub fn new(text: &str) -> Result<Self, AuthError> {
        let refused = |code| {
            Err(AuthError::Refused(StatusCode::UNPROCESSABLE_ENTITY, code, "A password has 8 to 256 characters."))
        };
        match text.chars().count() {
            ..8 => refused("weak_password"),
            8..=256 => Ok(Self(text.to_owned())),
            _ => refused("validation_failed"),
        }
    }

    /// One that nobody knows.
    pub(crate) fn random() -> Self {
        Self(notahuman_protocol::id::random("", 52))
    }

    pub(crate) async fn matches(&self, hash: String) -> Result<bool> {
        verify(&self.0, Some(hash)).await
    }

    pub(crate) async fn hash(&self) -> Result<String> {
        self.hash_like(None).await
    }

    /// With the salt of `other`, so that the two are equal if their passwords are.
    pub(crate) async fn hash_like(&self, other: Option<&str>) -> Result<String> {
        let (password, salt) = (self.0.clone(), other.and_then(|hash| PasswordHash::new(hash).ok()?.salt));
        let hash = in_turn(move || match salt {
            Some(salt) => Argon2::default().hash_password_with_salt(password.as_bytes(), &salt),
            None => Argon2::default().hash_password(password.as_bytes()),
        });
        let hash = hash.await?;
        hash.map(|hash| hash.to_string()).map_err(|cause| Error::unavailable("server", cause))
    }
}

/// With no hash it does the same work, so that the time taken does not tell which addresses have accounts.
pub async fn verify(password: &str, hash: Option<String>) -> Result<bool> {
    let password = password.to_owned();
    in_turn(move || match hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
        None => std::hint::black_box(Argon2::default().hash_password(password.as_bytes())).is_ok_and(|_| false),
    })
    .await
}

async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let busy = || Error::unavailable("server", "too many passwords are being hashed");
    let _queued = QUEUE.try_acquire().map_err(|_| busy())?;
    // Well inside the request's deadline, so that a sign-in lives to take back the failure that it counted.
    let turn = tokio::time::timeout(Duration::from_millis(1500), HASHERS.acquire()).await.map_err(|_| busy())?;
    // The turn goes with the work, which a caller that hangs up does not stop.
    let done = tokio::task::spawn_blocking(move || (work(), drop(turn)).0).await;
    done.map_err(|cause| Error::unavailable("server", cause))
}
