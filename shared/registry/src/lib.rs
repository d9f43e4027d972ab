//! Sites, agents and keys. Postgres is the truth, and each replica keeps what it uses under a short lease.
//!
//! Each operation is a plain function of the registry, the owner's id and checked input.

pub mod agents;
mod cache;
pub mod keys;
pub mod managed;
pub mod owners;
mod queues;
pub mod registration_tokens;
pub mod sites;
mod status;
mod sweep;

pub use cache::{CacheName, CachedAgent, CachedKey, CachedSite, Registry, SiteSecret, Write};
pub use status::{AgentStatus, KeyStatus, SiteStatus};
pub use sweep::sweep;
