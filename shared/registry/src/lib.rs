//! Sites, agents and keys. Postgres is the truth, and each replica keeps what it uses under a short lease.
//!
//! Each operation is a plain function of the registry, checked input, and the owning organisation's id or a write's author.

pub mod agents;
mod cache;
pub mod domains;
pub mod erasure;
mod idempotency;
pub mod keys;
pub mod managed;
pub mod owners;
mod profiles;
mod queues;
pub mod registration_tokens;
pub mod sites;
mod status;
mod sweep;
pub mod transfers;
pub mod trusts;
pub mod workloads;

pub use cache::{CacheName, CachedAgent, CachedKey, CachedProfile, CachedSite, Registry, SiteSecret, Write};
pub use idempotency::Idempotency;
pub use notahuman_audit::Author;
pub use status::{AgentStatus, DomainStatus, KeyStatus, SiteStatus};
pub use sweep::sweep;
