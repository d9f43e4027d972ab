//! What the verify service's handlers share.

use std::sync::Arc;

use notahuman_challenges::{Challenges, signing_keys::SigningKeys};
use notahuman_common::{fair::Shares, outbound::Outbound};
use notahuman_events::usage::UsageCounts;

use crate::{directories::Directories, recent_questions::RecentQuestions};

pub struct VerifyService {
    pub(crate) challenges: Arc<Challenges>,
    pub(crate) keys: Arc<SigningKeys>,
    pub(crate) directories: Arc<Directories>,
    /// For signed requests and assertions that wait until their first second has come.
    pub(crate) early_requests: Arc<Shares>,
    pub(crate) recent_questions: RecentQuestions,
    pub(crate) usage: Arc<UsageCounts>,
}

impl VerifyService {
    pub fn new(
        challenges: Arc<Challenges>,
        keys: Arc<SigningKeys>,
        usage: Arc<UsageCounts>,
        outbound: Outbound,
    ) -> Arc<Self> {
        let directories = Directories::new(challenges.limits.clone(), outbound);
        let (early_requests, recent_questions) = (Shares::new(1024, 75), RecentQuestions::new());
        Arc::new(Self { challenges, keys, directories, early_requests, recent_questions, usage })
    }
}
