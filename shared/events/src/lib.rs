//! Events: the outbox in Redis, the relay to the stream, their tables in Postgres, and the queries on those.

mod class;
pub mod erasure;
pub mod feed;
pub mod heaviest;
pub mod outbox;
pub mod relay;
pub mod store;
pub mod usage;
