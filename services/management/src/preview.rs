//! Who would gain or lose by a new policy, going by a site's recent traffic.

use std::collections::{HashMap, HashSet};

use notahuman_common::Result;
use notahuman_events::feed::Requests;
use notahuman_protocol::{
    Timestamp,
    directory::DirectoryUrl,
    policy::{Effect, Policy},
    verification::Method,
};
use notahuman_registry::{agents, sites::Site};
use serde::Serialize;
use tokio::sync::mpsc;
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

impl Change {
    pub fn most_frequent_first(&self, other: &Self) -> std::cmp::Ordering {
        other.count.cmp(&self.count).then_with(|| self.name().cmp(&other.name()))
    }

    fn name(&self) -> [&str; 3] {
        [&self.agent_id, &self.action, self.method.as_str()]
    }
}

/// The most frequent changes of each direction, in order. They are apart so that no number of gains can hide a loss.
#[derive(Default)]
pub struct Preview {
    pub losses: Vec<Change>,
    pub gains: Vec<Change>,
    /// With those that are not listed.
    pub total: usize,
}

impl Preview {
    /// It judges every request, and lists at most `most` losses and `most` gains.
    pub async fn of(state: &ManagementService, owner: Uuid, site: &Site, new: &Policy, most: usize) -> Result<Self> {
        let since = Timestamp::from_seconds((Timestamp::now().seconds() - WEEK) / 3600 * 3600);
        let (sender, mut batches) = mpsc::channel(1);
        let read = state.feeds.send_requests(owner, &site.id, since, only_affected(&site.policy, new), sender);
        let judge = async {
            let mut preview = Self::default();
            while let Some(batch) = batches.recv().await {
                for change in changes_among(state, batch, [&site.policy, new]).await? {
                    preview.total += 1;
                    if change.to == Effect::Deny { &mut preview.losses } else { &mut preview.gains }.push(change);
                }
                preview.keep(most);
            }
            Ok(preview)
        };
        Ok(tokio::try_join!(read, judge)?.1)
    }

    fn keep(&mut self, most: usize) {
        for changes in [&mut self.losses, &mut self.gains] {
            // This sort is quick on what is already in order.
            changes.sort_by(Change::most_frequent_first);
            changes.truncate(most);
        }
    }
}

/// The only agents whose answers can differ, if all the rules that differ list agents.
fn only_affected(old: &Policy, new: &Policy) -> Option<Vec<String>> {
    if (old.default, old.hosted_agents, old.oauth) != (new.default, new.hosted_agents, new.oauth) {
        return None;
    }
    let same_start = old.rules.iter().zip(&new.rules).take_while(|(old, new)| old == new).count();
    let rests = [&old.rules[same_start..], &new.rules[same_start..]];
    let same_end = rests[0].iter().rev().zip(rests[1].iter().rev()).take_while(|(old, new)| old == new).count();
    let differing = rests.into_iter().flat_map(|rest| &rest[..rest.len() - same_end]);
    let lists: Vec<_> = differing.map(|rule| rule.agents.as_ref()).collect::<Option<_>>()?;
    Some(lists.into_iter().flatten().map(ToString::to_string).collect())
}

async fn changes_among(state: &ManagementService, batch: Vec<Requests>, policies: [&Policy; 2]) -> Result<Vec<Change>> {
    let rules = || policies.iter().flat_map(|policy| &policy.rules);
    let named: HashSet<_> = rules().flat_map(|rule| rule.agents.iter().flatten()).map(|id| id.as_str()).collect();
    let has_domains = rules().any(|rule| rule.domains.is_some());
    let domains = if has_domains { present_domains(state, &batch).await? } else { HashMap::new() };
    let (mut answers, mut changes) = (HashMap::new(), Vec::new());
    for Requests { agent_id, action, method, count } in &batch {
        let applicant =
            state.challenges.applicant(agent_id, domains.get(agent_id).map(String::as_str), action, *method);
        // The id of an agent that no rule names makes no difference.
        let kind = (named.get(agent_id.as_str()), applicant.domain, action, *method, applicant.must_be_named);
        let [from, to] = *answers.entry(kind).or_insert_with(|| policies.map(|policy| policy.decide(&applicant).0));
        if from != to {
            let (agent_id, action) = (agent_id.clone(), action.clone());
            changes.push(Change { agent_id, action, method: *method, from, to, count: *count });
        }
        // Many rows against a long policy would otherwise hold up the thread's other requests.
        tokio::task::coop::consume_budget().await;
    }
    Ok(changes)
}

/// Of those of the agents that have one, by id.
async fn present_domains(state: &ManagementService, batch: &[Requests]) -> Result<HashMap<String, String>> {
    let (registered, directories): (Vec<_>, Vec<_>) =
        batch.iter().map(|requests| requests.agent_id.as_str()).partition(|id| id.starts_with("agent_"));
    let of_directory = |id: &str| Some((id.to_owned(), id.parse::<DirectoryUrl>().ok()?.subject().domain?));
    let registered = agents::domains_of(&state.registry, &registered).await?;
    Ok(registered.into_iter().chain(directories.into_iter().filter_map(of_directory)).collect())
}
