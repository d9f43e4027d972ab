//! What a policy really does, found by trying every kind of proof that its rules can tell apart.

use std::collections::{BTreeMap, BTreeSet};

use notahuman_accounts::Accounts;
use notahuman_protocol::{
    directory::DirectoryUrl,
    policy::{Effect, Policy, Rule},
    verification::Method,
};

use super::METHODS;

/// A set of rules, with a bit for each.
type Rules = u128;

/// Bounds the work that a policy can cause: the kinds of agent times the kinds of action.
const MAX_PAIRS: usize = 20_000;
/// The same for its domains, each of which is held against the others.
const MAX_DOMAINS: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Influence {
    /// Without it, some proof would get the other answer.
    Decisive,
    /// The rules after it, or the default, would give the same answers.
    Redundant,
    /// An earlier rule decides every proof that it matches.
    Shadowed,
    /// It matches no proof that can be made.
    Unmatched,
}

pub struct Analysis {
    /// Who passes, in a line.
    pub headline: String,
    /// Of each rule. Empty for a policy that is too intricate to try.
    pub influences: Vec<Influence>,
}

/// Agents that the policy treats alike.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct AgentKind {
    named_by: NamedBy,
    is_directory: bool,
    /// Those that are for it, with each domain that it can have.
    rules: BTreeSet<Rules>,
    /// Whether it passes when no rule matches.
    passes_by_default: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum NamedBy {
    Nothing,
    Domain,
    Id,
}

impl Analysis {
    pub fn of(accounts: &Accounts, policy: &Policy) -> Self {
        Self::try_all(policy, accounts.signup_is_open).unwrap_or_else(|| Self {
            headline: format!("{} rules decide who passes", policy.rules.len()),
            influences: Vec::new(),
        })
    }

    fn try_all(policy: &Policy, signup_is_open: bool) -> Option<Self> {
        if policy.rules.len() > Rules::BITS as usize {
            return None;
        }
        let agents = agent_kinds(policy, signup_is_open)?;
        let any_action = select(policy, |rule| rule.actions.is_none());
        let named_actions = naming(policy, |rule| rule.actions.as_deref()).into_values();
        let actions: BTreeSet<_> = named_actions.chain([0]).map(|rules| rules | any_action).collect();
        if agents.keys().map(|agent| agent.rules.len()).sum::<usize>() * actions.len() > MAX_PAIRS {
            return None;
        }
        let methods = METHODS.map(|(method, _)| {
            (method, select(policy, |rule| rule.methods.as_ref().is_none_or(|listed| listed.contains(&method))))
        });
        // For each kind of proof that such an agent can make, the rules that match it.
        let proofs = |agent: &AgentKind| -> Vec<Rules> {
            let usable = methods.iter().filter(|(method, _)| match method {
                Method::Ed25519Challenge => !agent.is_directory,
                _ => policy.takes(*method),
            });
            let requests = usable.flat_map(|(_, rules)| actions.iter().map(move |action| action & rules));
            requests.flat_map(|request| agent.rules.iter().map(move |rules| rules & request)).collect()
        };
        let allowing = select(policy, |rule| rule.effect == Effect::Allow);
        let passes = |agent: &AgentKind, matching: Rules| match first(matching) {
            0 => agent.passes_by_default,
            rule => rule & allowing != 0,
        };

        let (mut matched, mut reached, mut decisive) = (0, 0, 0);
        for matching in agents.keys().flat_map(proofs) {
            matched |= matching;
            reached |= first(matching);
        }
        let mut tally = Tally::default();
        for (agent, count) in &agents {
            let (mut is_allowed, mut is_denied) = (false, false);
            // A rule that is never reached does not make another redundant, or the owner would remove both.
            for matching in proofs(agent).into_iter().map(|matching| matching & reached) {
                let answer = passes(agent, matching);
                if answer != passes(agent, matching ^ first(matching)) {
                    decisive |= first(matching);
                }
                is_allowed |= answer;
                is_denied |= !answer;
            }
            match agent.named_by {
                NamedBy::Id => {
                    tally.named_allowed += count * usize::from(is_allowed);
                    tally.named_denied += count * usize::from(is_denied);
                }
                NamedBy::Domain => {
                    tally.domains_allowed |= is_allowed;
                    tally.domains_denied |= is_denied && !agent.is_directory;
                }
                NamedBy::Nothing => (tally.others_allowed, tally.others_denied) = (is_allowed, is_denied),
            }
        }
        let influence = |index: usize| match 1 << index {
            rule if decisive & rule != 0 => Influence::Decisive,
            rule if reached & rule != 0 => Influence::Redundant,
            rule if matched & rule != 0 => Influence::Shadowed,
            _ => Influence::Unmatched,
        };
        Some(Self {
            headline: tally.headline(signup_is_open),
            influences: (0..policy.rules.len()).map(influence).collect(),
        })
    }
}

/// Who gets each answer for at least one proof: how many agents that rules name, and whether those of a named
/// domain and the others do.
#[derive(Default)]
struct Tally {
    named_allowed: usize,
    named_denied: usize,
    domains_allowed: bool,
    domains_denied: bool,
    others_allowed: bool,
    others_denied: bool,
}

impl Tally {
    fn headline(&self, signup_is_open: bool) -> String {
        let every = if signup_is_open { "Every agent" } else { "Every registered agent" };
        match (self.others_allowed, self.others_denied, self.named_allowed, self.named_denied) {
            (false, _, 0, _) if self.domains_allowed => "Only agents of the named domains pass".to_owned(),
            (false, ..) if self.domains_allowed => "Only named agents and domains pass".to_owned(),
            (true, false, ..) if self.domains_denied => format!("{every} passes, except those that a rule denies"),
            (false, _, 0, _) => "No agent passes".to_owned(),
            (false, _, 1, _) => "Only 1 named agent passes".to_owned(),
            (false, _, named, _) => format!("Only {named} named agents pass"),
            (true, false, _, 0) => format!("{every} passes"),
            (true, false, _, named) => format!("{every} passes, except {named} that a rule denies"),
            (true, true, ..) => "Agents pass without being named, but not for every action or method".to_owned(),
        }
    }
}

/// With the number of agents of each kind. `None` if there are too many domains to try.
fn agent_kinds(policy: &Policy, signup_is_open: bool) -> Option<BTreeMap<AgentKind, usize>> {
    let patterns = naming(policy, |rule| rule.domains.as_deref());
    if patterns.len() > MAX_DOMAINS {
        return None;
    }
    let covering = |domain: Option<&str>| select(policy, |rule| rule.covers_domain(domain));
    // A pattern's own text stands for the domains that nothing narrower covers.
    let domains: BTreeSet<_> = patterns.keys().map(|pattern| covering(Some(pattern.as_str()))).collect();
    let (no_domain, unlisted) = (covering(None), select(policy, |rule| rule.agents.is_none()));
    let allowing_anyone = select(policy, |rule| rule.is_for_anyone() && rule.effect == Effect::Allow);
    let kind = |named_by: NamedBy, listed_in: Rules, is_directory: bool, domains: &BTreeSet<Rules>| {
        let must_be_named = is_directory && !signup_is_open;
        let by_id = (listed_in | unlisted) & !if must_be_named { allowing_anyone } else { 0 };
        let passes_by_default = policy.default == Effect::Allow && !must_be_named;
        AgentKind {
            named_by,
            is_directory,
            rules: domains.iter().map(|rules| rules & by_id).collect(),
            passes_by_default,
        }
    };

    let mut kinds = BTreeMap::from([(kind(NamedBy::Nothing, 0, false, &[no_domain].into()), 1)]);
    kinds.extend([false, true].map(|is_directory| (kind(NamedBy::Domain, 0, is_directory, &domains), 1)));
    // A registered agent can take another domain at any time.
    let any_domain = &domains | &[no_domain].into();
    let listed = naming(policy, |rule| rule.agents.as_deref());
    if listed.len() * any_domain.len() > MAX_PAIRS {
        return None;
    }
    for (agent, listed_in) in listed {
        let kind = match agent.as_str().parse::<DirectoryUrl>() {
            Ok(url) => kind(NamedBy::Id, listed_in, true, &[covering(url.subject().domain.as_deref())].into()),
            Err(_) => kind(NamedBy::Id, listed_in, false, &any_domain),
        };
        *kinds.entry(kind).or_default() += 1;
    }
    Some(kinds)
}

fn select(policy: &Policy, is_wanted: impl Fn(&Rule) -> bool) -> Rules {
    policy.rules.iter().enumerate().map(|(index, rule)| Rules::from(is_wanted(rule)) << index).sum()
}

/// Each value in some rule's `list`, with the rules that name it.
fn naming<T: Ord>(policy: &Policy, list: impl Fn(&Rule) -> Option<&[T]>) -> BTreeMap<&T, Rules> {
    let mut named = BTreeMap::new();
    for (index, rule) in policy.rules.iter().enumerate() {
        for value in list(rule).unwrap_or_default() {
            *named.entry(value).or_default() |= 1 << index;
        }
    }
    named
}

/// The first of the rules alone, or none.
fn first(rules: Rules) -> Rules {
    rules.isolate_lowest_one()
}

#[cfg(test)]
mod tests;
