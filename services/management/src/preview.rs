//! Who would gain or lose by a new policy, going by a site's recent traffic.

use std::collections::{BTreeMap, HashMap};

use notahuman_common::Result;
use notahuman_protocol::{
    Timestamp,
    directory::DirectoryUrl,
    policy::{Effect, Policy},
    verification::Method,
};
use notahuman_registry::{agents, sites::Site};
use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::state::ManagementService;

const WEEK: i64 = 7 * 24 * 3600;

#[derive(Serialize, ToSchema)]
#[schema(as = PolicyChange)]
pub struct Change {
    pub agent_id: String,
    pub action: String,
    pub method: Method,
    /// What the present policy says.
    pub from: Effect,
    pub to: Effect,
    /// Such requests in the last 7 days, whatever became of them.
    pub count: i64,
}

/// The most frequent first.
pub async fn changes(state: &ManagementService, owner: Uuid, site: &Site, new: &Policy) -> Result<Vec<Change>> {
    let since = Timestamp::from_seconds((Timestamp::now().seconds() - WEEK) / 3600 * 3600);
    let mut changes = BTreeMap::new();
    let usage = state.feeds.usage(owner, &site.id, since).await?.usage;
    let ids: Vec<_> = usage.iter().filter_map(|row| row.agent_id.as_deref()).collect();
    let has_domains = site.policy.rules.iter().chain(&new.rules).any(|rule| rule.domains.is_some());
    let domains = if has_domains { present_domains(state, &ids).await? } else { HashMap::new() };
    for row in usage {
        let (Some(agent_id), Some(action), Some(method)) = (row.agent_id, row.action, row.method) else { continue };
        let applicant =
            state.challenges.applicant(&agent_id, domains.get(&agent_id).map(String::as_str), &action, method);
        let (from, to) = (site.policy.decide(&applicant).0, new.decide(&applicant).0);
        if from != to {
            let key = (agent_id.clone(), action.clone(), method.as_str());
            changes.entry(key).or_insert(Change { agent_id, action, method, from, to, count: 0 }).count += row.count;
        }
        // Many rows against a long policy would otherwise hold up the thread's other requests.
        tokio::task::coop::consume_budget().await;
    }
    let mut changes: Vec<_> = changes.into_values().collect();
    changes.sort_by_key(|change| -change.count);
    Ok(changes)
}

/// Of those of the agents that have one, by id.
async fn present_domains(state: &ManagementService, ids: &[&str]) -> Result<HashMap<String, String>> {
    let registered = agents::look_up(&state.registry, ids).await?.into_iter();
    let registered = registered.filter_map(|agent| Some((agent.id, agent.domain?.into())));
    let directories =
        ids.iter().filter_map(|id| Some((id.to_string(), id.parse::<DirectoryUrl>().ok()?.subject().domain?)));
    Ok(registered.chain(directories).collect())
}
