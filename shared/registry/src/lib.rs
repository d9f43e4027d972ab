//! Sites, agents and keys. Postgres is the truth, and each replica keeps what it uses under a short lease.
//!
//! Each operation is a plain function of the registry, checked input, and the owning organisation's id or a write's author.

pub mod agents;
mod cache;
pub mod erasure;
mod idempotency;
pub mod keys;
pub mod managed;
pub mod owners;
mod queues;
pub mod registration_tokens;
pub mod sites;
mod status;
mod sweep;
pub mod transfers;

pub use cache::{CacheName, CachedAgent, CachedKey, CachedSite, Registry, SiteSecret, Write};
pub use idempotency::Idempotency;
pub use notahuman_audit::Author;
pub use status::{AgentStatus, KeyStatus, SiteStatus};
pub use sweep::sweep;
