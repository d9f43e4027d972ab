//! Where the short-lived keys of a whole fleet wait, so that it takes no more of Postgres than one caller does.

use std::collections::VecDeque;

use notahuman_common::fair::{Tenant, Turns};
use notahuman_protocol::id::KeyId;

pub(crate) struct Queues {
    /// Before the pool.
    pub turns: Turns<Tenant>,
    /// Proven keys that have yet to be activated.
    pub proven: parking_lot::Mutex<VecDeque<KeyId>>,
    /// Held by whoever is activating those.
    pub activating: tokio::sync::Mutex<()>,
}

impl Default for Queues {
    fn default() -> Self {
        Self { turns: Turns::new(2), proven: Default::default(), activating: Default::default() }
    }
}
