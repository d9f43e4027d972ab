//! Who a proof or a token is from, and the event that says so.

use notahuman_common::{fair::Tenant, telemetry};
use notahuman_protocol::{
    Code, Mode, Timestamp,
    directory::DirectoryUrl,
    event::{Kind, Outcome},
    id::{ChallengeId, EventId, KeyId, SiteId},
    verification::{Method, Subject},
};
use notahuman_registry::{AgentStatus, CachedKey};

/// So that strangers cannot write in an agent's feed, a claimant is named only by its key's signature, or by its key's
/// id, which is not public.
pub struct Claimant {
    pub method: Method,
    pub agent: Option<Subject>,
    /// `None` unless the key is in the registry.
    pub key_id: Option<KeyId>,
    /// Of its key, if that is in a directory.
    pub thumbprint: Option<String>,
    /// Who pays for the proof if it is accepted.
    pub tenant: Tenant,
}

/// What an event is about.
pub struct EventContext<'a> {
    pub kind: Kind,
    pub challenge_id: &'a ChallengeId,
    pub site_id: Option<&'a SiteId>,
    pub mode: Mode,
    pub origin: &'a str,
    pub action: &'a str,
    pub intent: Option<&'a str>,
    pub request_id: &'a str,
}

impl Claimant {
    pub fn unknown(method: Method, caller: Tenant) -> Self {
        Self { method, agent: None, key_id: None, thumbprint: None, tenant: caller }
    }

    pub fn identify_by_key(&mut self, key: &CachedKey) {
        if key.agent.status != AgentStatus::Deleted {
            (self.agent, self.key_id) = (Some(key.agent.subject()), Some(key.id.clone()));
            self.tenant = key.agent.tenant();
        }
    }

    pub fn identify_by_directory(&mut self, directory: &DirectoryUrl, thumbprint: &str) {
        self.thumbprint = Some(thumbprint.to_owned());
        (self.agent, self.tenant) = (Some(directory.subject()), Tenant::Host(directory.host().into()));
    }

    pub fn subject(&self) -> Result<&Subject, Code> {
        self.agent.as_ref().ok_or(Code::AgentUnknown)
    }

    pub fn agent_id(&self) -> Result<&str, Code> {
        Ok(&self.subject()?.id)
    }

    /// Every event is made here.
    pub fn event(&self, context: &EventContext<'_>, failure_reason: Option<Code>, now: Timestamp) -> Outcome {
        let (agent_id, agent_name) = self.agent.clone().map(|agent| (agent.id, agent.name)).unzip();
        Outcome {
            failure_reason,
            id: EventId::random(),
            created_at: now,
            kind: context.kind,
            challenge_id: context.challenge_id.clone(),
            site_id: context.site_id.cloned(),
            agent_id,
            agent_name,
            key_id: self.key_id.clone(),
            method: self.method,
            mode: context.mode,
            origin: context.origin.to_owned(),
            action: context.action.to_owned(),
            intent: context.intent.map(str::to_owned),
            request_id: context.request_id.to_owned(),
            traceparent: telemetry::traceparent(),
        }
    }
}
