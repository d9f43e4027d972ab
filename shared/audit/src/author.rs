//! Who makes a change.

use notahuman_common::Result;
use notahuman_protocol::{Code, Timestamp, id::AgentId};
use uuid::Uuid;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Actor {
    User(Uuid),
    ApiKey(Uuid),
    /// An agent that registers or proves its own key.
    Agent(AgentId),
    /// For a resource, such as `Site apps/shop`.
    Controller(String),
    /// A command of `notahuman-server`.
    Operator,
    /// The service itself, as when it switches a webhook off.
    System,
    /// Someone who is not signed in.
    Anonymous,
}

impl Actor {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::User(_) => "user",
            Self::ApiKey(_) => "api_key",
            Self::Agent(_) => "agent",
            Self::Controller(_) => "controller",
            Self::Operator => "operator",
            Self::System => "system",
            Self::Anonymous => "anonymous",
        }
    }

    pub fn id(&self) -> Option<String> {
        match self {
            Self::User(id) | Self::ApiKey(id) => Some(id.to_string()),
            Self::Agent(id) => Some(id.to_string()),
            Self::Controller(resource) => Some(resource.clone()),
            Self::Operator | Self::System | Self::Anonymous => None,
        }
    }
}

/// An actor who may change what one organisation has.
#[derive(Debug, Clone)]
pub struct Author {
    pub organization: Uuid,
    pub actor: Actor,
    /// The request's `If-Match`.
    pub expected_tags: Option<String>,
}

impl Author {
    pub fn new(organization: Uuid, actor: Actor) -> Self {
        Self { organization, actor, expected_tags: None }
    }

    /// An account, in its personal organisation.
    pub fn account(id: Uuid) -> Self {
        Self::new(id, Actor::User(id))
    }

    pub fn operator(organization: Uuid) -> Self {
        Self::new(organization, Actor::Operator)
    }

    /// The `ETag` of what was last changed at `updated_at`.
    pub fn tag(updated_at: Timestamp) -> String {
        format!("\"{:x}\"", updated_at.0.timestamp_micros())
    }

    /// Refuses a change to anything but the version that the author has read. Call it under the writer's lock.
    pub fn check_unchanged(&self, updated_at: Timestamp) -> Result<()> {
        let (Some(expected), tag) = (&self.expected_tags, Self::tag(updated_at)) else { return Ok(()) };
        // A proxy that compresses an answer marks its tag as weak, and a shell takes the quotes off.
        let matches =
            |given: &str| given == "*" || given.trim_start_matches("W/").trim_matches('"') == tag.trim_matches('"');
        if expected.split(',').map(str::trim).any(matches) { Ok(()) } else { Err(Code::PreconditionFailed.into()) }
    }
}
