//! Events as they travel from the outbox over the bus.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Code, Mode, Timestamp,
    checked::words,
    id::{ChallengeId, EventId, KeyId, SiteId},
    verification::Method,
};

/// The format of [`BusMessage`]. Adding an optional field does not change it.
pub const BUS_VERSION: u32 = 1;
/// That of a message, of events or of usage, about the method `oauth_assertion`. A replica that does not know the method
/// would set such a message aside; under this version it leaves it waiting.
pub const OAUTH_VERSION: u32 = 3;

words! {
    /// `token` is a spend, or a refused spend of a genuine token.
    Kind { Proof = "proof", Token = "token" }
}
words! {
    EventResult { Verified = "VERIFIED", Rejected = "REJECTED" }
}

/// One message on the stream.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct BusMessage {
    /// 1, or 3 for events whose method is `oauth_assertion`.
    pub version: u32,
    pub events: Vec<Outcome>,
}

/// One decided proof or spend. Absent and null mean the same.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    /// Absent for a success.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_reason: Option<Code>,
    pub id: EventId,
    pub created_at: Timestamp,
    pub kind: Kind,
    pub challenge_id: ChallengeId,
    /// Null for a registration.
    pub site_id: Option<SiteId>,
    pub agent_id: Option<String>,
    pub agent_name: Option<String>,
    pub key_id: Option<KeyId>,
    pub method: Method,
    pub mode: Mode,
    pub origin: String,
    pub action: String,
    pub intent: Option<String>,
    pub request_id: String,
    /// The W3C trace context of a request that was sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

impl Outcome {
    /// Roughly what it takes to store, in Redis or in Postgres.
    pub fn bytes(&self) -> usize {
        let optional = [&self.agent_id, &self.agent_name, &self.intent].into_iter().flatten();
        let texts = [&self.origin, &self.action, &self.request_id].into_iter().chain(optional);
        370 + texts.map(String::len).sum::<usize>()
    }
}
