//! The answers to a proof and to a token check.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Mode, Status, Timestamp,
    checked::words,
    id::{ChallengeId, SiteKey},
};

words! {
    /// How an agent proved itself.
    Method {
        Ed25519Challenge = "ed25519_challenge",
        WebBotAuth = "web_bot_auth",
        WebBotAuthVisit = "web_bot_auth_visit",
        Simulated = "simulated",
        // Records and passes hold a method's place in this list, so a new one goes last.
        OauthAssertion = "oauth_assertion",
    }
}
words! {
    SubjectType { Agent = "agent" }
}

/// Who answered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Subject {
    /// A registered agent's id, or the origin or URL of a key directory. Grant rights to this.
    pub id: String,
    /// For display only: anyone can pick any name.
    pub name: String,
    /// A domain that the agent has proven to be its own, in ASCII.
    #[schema(required)]
    pub domain: Option<String>,
}

/// What was proved.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Circumstances {
    pub method: Method,
    pub verified_at: Timestamp,
    pub challenge_id: ChallengeId,
    pub origin: String,
    pub action: String,
    pub intent: Option<String>,
}

/// The answer to a winning proof.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub verified: bool,
    pub status: Status,
    pub subject_type: SubjectType,
    pub mode: Mode,
    pub agent: Subject,
    pub verification: Circumstances,
    /// Null for a registration.
    pub token: Option<String>,
    pub expires_at: Option<Timestamp>,
}

/// The answer about a good token.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CheckedToken {
    pub verified: bool,
    pub status: Status,
    pub subject_type: SubjectType,
    pub mode: Mode,
    pub site_key: SiteKey,
    pub agent: Subject,
    pub verification: Circumstances,
    pub consumed: bool,
    pub expires_at: Timestamp,
}
