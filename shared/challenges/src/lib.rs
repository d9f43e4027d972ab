//! A challenge's life: it is issued, an agent proves it, and the site spends its token.

mod admission;
mod attempt;
mod challenges;
mod claimant;
mod issue;
mod packing;
mod pass;
mod record;
pub mod registration;
pub mod signing_keys;
mod spend;
mod store;

pub use attempt::{ProofAttempt, Rejection};
pub use challenges::Challenges;
pub use claimant::{Claimant, EventContext};
pub use issue::{ProtectedAction, SiteCaller};
pub use pass::{Holder, IssuedPass, PASS_PREFIX, Pass, PassRequest, PassScope};
pub use record::Record;
pub use spend::TokenRequest;
pub use store::{ChallengeStore, Question, SETTLED_CHANNEL, Unseen};
