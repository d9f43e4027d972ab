//! What an owner should know about a policy: who passes, and which rules may not do what was meant.

use std::collections::HashMap;

use notahuman_common::Result;
use notahuman_protocol::{
    id::AgentId,
    policy::{Effect, Policy, Rule, SubjectId},
};
use notahuman_registry::{AgentStatus, agents};

use super::analysis::{Analysis, Influence};
use crate::ManagementService;

pub struct Review {
    pub headline: String,
    /// For each rule, what is doubtful about it. Backticks mark code.
    pub notes: Vec<Vec<String>>,
}

impl Review {
    pub async fn of(state: &ManagementService, policy: &Policy) -> Result<Self> {
        let Analysis { headline, influences } = Analysis::of(&state.accounts, policy);
        let ids: Vec<_> = policy.rules.iter().flat_map(registered_ids).collect();
        let known = agents::look_up(&state.registry, &ids).await?;
        let statuses: HashMap<_, _> = known.into_iter().map(|agent| (agent.id, agent.status)).collect();
        let about_id = |id: &str| match statuses.get(id) {
            None => Some(format!("No agent has the id `{id}`. Check it for a typing mistake.")),
            Some(AgentStatus::Revoked | AgentStatus::Deleted) => {
                Some(format!("`{id}` is revoked or deleted, and can never verify again."))
            }
            Some(_) => None,
        };
        let notes = policy.rules.iter().enumerate().map(|(index, rule)| {
            let influence = influences.get(index).and_then(|influence| about_influence(policy, rule, *influence));
            influence.map(str::to_owned).into_iter().chain(registered_ids(rule).filter_map(about_id)).collect()
        });
        Ok(Self { headline, notes: notes.collect() })
    }

    pub fn count(&self) -> usize {
        self.notes.iter().map(Vec::len).sum()
    }
}

/// A key directory is not among them: whether it exists is only known by fetching it.
fn registered_ids(rule: &Rule) -> impl Iterator<Item = &str> {
    rule.agents.iter().flatten().map(SubjectId::as_str).filter(|id| id.parse::<AgentId>().is_ok())
}

fn about_influence(policy: &Policy, rule: &Rule, influence: Influence) -> Option<&'static str> {
    Some(match (influence, rule.effect) {
        (Influence::Decisive, _) => return None,
        // It may set a quota, or spare its agents a later one.
        (Influence::Redundant, Effect::Allow) if policy.rules.iter().any(|rule| rule.quota.is_some()) => return None,
        (Influence::Redundant, Effect::Allow) if !rule.is_for_anyone() => {
            "This rule changes nothing about who passes, as its agents pass without it. It only exempts them from \
             the site's rate limit. To keep other agents out, deny when no rule matches."
        }
        (Influence::Redundant, Effect::Allow) => "This rule changes nothing: what it allows passes without it.",
        (Influence::Redundant, Effect::Deny) => "This rule changes nothing: what it denies is denied without it.",
        (Influence::Shadowed, _) => "This rule changes nothing: an earlier rule decides all that it matches.",
        (Influence::Unmatched, _) if rule.agents.is_some() && rule.domains.is_some() => {
            "This rule changes nothing: none of its agents can both have one of its domains and use its methods."
        }
        (Influence::Unmatched, _) => "This rule changes nothing: its agents cannot use its methods on this site.",
    })
}
