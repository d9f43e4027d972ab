//! Whether a site lets an agent in, now: the site's state, its policy, and the limits.

use std::sync::Arc;

use notahuman_common::{
    Result,
    fair::Tenant,
    limits::{Limit, QuotaCounter},
};
use notahuman_protocol::{
    Code, Mode,
    directory::DirectoryUrl,
    event::Outcome,
    id::AgentId,
    policy::{Applicant, Effect},
    verification::Method,
};
use notahuman_registry::CachedSite;

use crate::{Challenges, Claimant, Record};

impl Challenges {
    /// The challenge's site, if that is active and still has the challenge's origin. `None` for a registration.
    pub async fn check_site(&self, record: &Record) -> Result<Option<Arc<CachedSite>>> {
        let Some(site_key) = record.site_key() else { return Ok(None) };
        let site = self.registry.active_site(site_key).await?;
        let advice = "The challenge's origin is no longer one of the site's. Its owner can add it again.";
        site.check_origin(&record.terms.origin, record.mode(), advice)?;
        Ok(Some(site))
    }

    /// Gives the count that the claimant's requests go to, if the rule that admits it has a quota.
    pub fn check_policy(
        &self,
        site: &CachedSite,
        mode: Mode,
        claimant: &Claimant,
        action: &str,
    ) -> Result<Option<QuotaCounter>> {
        let agent = claimant.agent_id()?;
        match site.policy.decide(&self.applicant(agent, action, claimant.method)) {
            (Effect::Allow, rule) => Ok(rule.and_then(|rule| QuotaCounter::new(&site.id, mode, rule, agent))),
            (Effect::Deny, _) => Err(Code::AgentNotAllowed.with("agent_id", agent).into()),
        }
    }

    /// Whether the site would admit the claimant if that answered a challenge.
    pub fn admits_by_challenge(&self, site: &CachedSite, claimant: &Claimant, action: &str) -> bool {
        let method = if claimant.key_id.is_some() { Method::Ed25519Challenge } else { Method::WebBotAuth };
        claimant.agent_id().is_ok_and(|agent| site.policy.admits(&self.applicant(agent, action, method)))
    }

    pub fn applicant<'a>(&self, agent: &'a str, action: &'a str, method: Method) -> Applicant<'a> {
        let must_be_named = self.strangers_must_be_named && agent.parse::<AgentId>().is_err();
        Applicant { agent, action, method, must_be_named }
    }

    /// Counts the proof that `event` describes. Only one that is valid and permitted may count, or a stranger could
    /// use the limits up.
    pub async fn charge_limits(&self, site: &CachedSite, event: &Outcome, tenant: &Tenant) -> Result<()> {
        let agent = event.agent_id.as_ref().ok_or(Code::AgentUnknown)?;
        self.limits.by_id(Limit::VerifyAgent, agent, event.mode).await?;
        self.limits.by_bytes(Limit::EventsTenant, tenant, event.bytes()).await?;
        if !site.policy.invites(agent) {
            self.limits.shared_out(Limit::VerifySite, site.id.as_str(), event.mode, tenant).await?;
        }
        Ok(())
    }

    /// Checks that the site would still make this challenge, and still admit the agent that has proved it. Gives that
    /// agent as it is now, if it is a real one.
    pub async fn check_standing(&self, record: &Record) -> Result<Option<Claimant>> {
        let Some(site) = self.check_site(record).await? else { return Ok(None) };
        let Some(grant) = record.grant.as_ref().filter(|grant| grant.method != Method::Simulated) else {
            return Ok(None);
        };
        let (agent, tenant) = match &grant.key_id {
            Some(key_id) => {
                let key = self.registry.key(&grant.agent.id, key_id).await?.ok_or(Code::AgentUnknown)?;
                key.check().map(|()| (key.agent.subject(), key.agent.tenant()))?
            }
            None => {
                let directory: DirectoryUrl = grant.agent.id.parse().map_err(|_| Code::AgentUnknown)?;
                (directory.subject(), Tenant::Host(directory.host().into()))
            }
        };
        let claimant = Claimant {
            method: grant.method,
            agent: Some(agent),
            key_id: grant.key_id.clone(),
            thumbprint: None,
            tenant,
        };
        self.check_policy(&site, record.mode(), &claimant, &record.terms.action)?;
        Ok(Some(claimant))
    }
}
