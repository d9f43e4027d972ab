//! Webhooks. Postgres queues an item in the transaction that stores its event or audit entry, and the [`Sender`] delivers
//! it at least once.

pub mod deliveries;
pub mod erasure;
mod message;
mod queue;
mod sender;
pub mod settings;
mod sweep;
pub mod types;

pub use sender::Sender;
