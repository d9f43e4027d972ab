//! What several services need: HTTP plumbing, the stores, limits, the bus and the signing keys.

pub mod accounts;
mod error;
pub mod feed;
pub mod http;
pub mod keys;
pub mod limits;
pub mod live;
pub mod registry;
pub mod relay;
pub mod spend;
pub mod stores;
pub mod telemetry;

use std::sync::Arc;

pub use error::{Error, Result};
use notahuman_protocol::{Origin, Timestamp, secret::Secret};

/// What every service of a process shares.
pub struct Core {
    pub issuer: Origin,
    pub db: sqlx::PgPool,
    pub redis: stores::Redis,
    pub registry: registry::Registry,
    pub limits: limits::Limits,
    pub live: live::Live,
    pub accounts: accounts::Accounts,
    /// Cancelled when the process starts to drain.
    pub draining: tokio_util::sync::CancellationToken,
}

impl Core {
    /// Applies a per-network limit, unless the caller has a site's live secret. Gives what the secret stands for.
    pub async fn admit(
        &self,
        limit: limits::Limit,
        call: &http::Call,
        secret: Option<&Secret>,
    ) -> Result<Option<Arc<registry::SiteSecret>>> {
        let secret = match secret {
            Some(secret) => self.registry.secret(secret, Timestamp::now()).await.map(Some),
            None => Ok(None),
        };
        if !matches!(&secret, Ok(Some(secret)) if secret.site_key.mode() == notahuman_protocol::challenge::Mode::Live) {
            self.limits.by_network(limit, &call.network).await?;
        }
        secret
    }
}

/// Implements `Deref<Target = Core>` for a service's state, which has a `core` field.
#[macro_export]
macro_rules! service_state {
    ($name:ty) => {
        impl std::ops::Deref for $name {
            type Target = $crate::Core;

            fn deref(&self) -> &$crate::Core {
                &self.core
            }
        }
    };
}
