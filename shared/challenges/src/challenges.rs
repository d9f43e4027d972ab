//! What issuing, proving and spending have in common.

use std::sync::{Arc, OnceLock};

use notahuman_common::limits::Limits;
use notahuman_protocol::{Origin, Timestamp};
use notahuman_registry::Registry;

use crate::ChallengeStore;

const LONGEST_ROLL_SECONDS: i64 = 3600;

pub struct Challenges {
    pub issuer: Origin,
    pub store: ChallengeStore,
    pub registry: Arc<Registry>,
    pub limits: Arc<Limits>,
    /// In seconds.
    pub challenge_ttl: u32,
    /// In seconds.
    pub token_ttl: u32,
    /// Whether an agent that only its directory knows needs a rule that names it, as it does where sign-up is closed.
    pub strangers_must_be_named: bool,
    /// When this deployment began its upgrade from a version without the claim `agent_domain`, if it had one.
    pub upgraded_at: OnceLock<Timestamp>,
}

impl Challenges {
    /// Whether a rolling upgrade may still have replicas that refuse a token with a claim which they do not know.
    pub(crate) fn may_have_older_replicas(&self, now: Timestamp) -> bool {
        self.upgraded_at.get().is_some_and(|began| now.seconds() < began.seconds() + LONGEST_ROLL_SECONDS)
    }
}
