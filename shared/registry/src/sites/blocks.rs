//! Blocks: agents that a deny rule at the top of a site's policy keeps out of everything.

use notahuman_audit::Author;
use notahuman_common::{Result, http::MAX_BODY};
use notahuman_protocol::{
    Code, Object,
    id::SiteId,
    policy::{Effect, Policy, Rule, SubjectId},
};

use super::{Site, SiteChanges, update_with};
use crate::Registry;

impl Site {
    /// The agents that a rule denies everything, before any rule could allow them.
    pub fn blocked(&self) -> impl Iterator<Item = &SubjectId> {
        let leading = self.policy.rules.iter().take_while(|rule| rule.effect == Effect::Deny);
        leading.filter(|rule| is_block_list(rule)).flat_map(|rule| rule.agents.iter().flatten())
    }

    pub fn blocks(&self, agent: &str) -> bool {
        self.blocked().any(|blocked| blocked.as_str() == agent)
    }
}

fn is_block_list(rule: &Rule) -> bool {
    matches!(rule, Rule { effect: Effect::Deny, agents: Some(_), domains: None, actions: None, methods: None, .. })
}

/// Whether the policy can be sent back whole, as JSON or as a form, with room for the site's other fields.
pub fn fits_a_request(policy: &Policy) -> bool {
    let json = serde_json::json!(policy).to_string();
    url::form_urlencoded::byte_serialize(json.as_bytes()).map(str::len).sum::<usize>() <= MAX_BODY * 3 / 4
}

/// Denies the agent in the policy's first rule, and keeps the rest.
pub async fn block(registry: &Registry, author: &Author, id: &SiteId, agent: &SubjectId) -> Result<Site> {
    update_with(registry, author, id, |site| {
        if site.blocks(agent.as_str()) {
            return Ok(SiteChanges::default());
        }
        let mut policy = site.policy;
        if !policy.rules.first().is_some_and(is_block_list) {
            policy.rules.insert(0, Rule::new(Effect::Deny));
        }
        policy.rules[0].agents.get_or_insert_default().push(agent.clone());
        if !fits_a_request(&policy) {
            let why = "The site's policy is full, so the agent is not blocked. Unblock another on the site's page, \
                       or edit the policy to allow only the agents that you know.";
            return Err(Code::Conflict.because(why).into());
        }
        Ok(replacing(policy))
    })
    .await
}

/// Takes the agent out of every rule that blocks it, and keeps the rest.
pub async fn unblock(registry: &Registry, author: &Author, id: &SiteId, agent: &SubjectId) -> Result<Site> {
    update_with(registry, author, id, |Site { mut policy, .. }| {
        let leading = policy.rules.iter_mut().take_while(|rule| rule.effect == Effect::Deny);
        for blocked in leading.filter(|rule| is_block_list(rule)).flat_map(|rule| &mut rule.agents) {
            blocked.retain(|named| named != agent);
        }
        policy.rules.retain(|rule| !rule.agents.as_ref().is_some_and(Vec::is_empty));
        Ok(replacing(policy))
    })
    .await
}

fn replacing(policy: Policy) -> SiteChanges {
    SiteChanges { policy: Some(Object(policy)), ..SiteChanges::default() }
}
