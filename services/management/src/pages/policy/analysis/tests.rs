use notahuman_protocol::policy::Applicant;
use proptest::{option, prelude::*, sample, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;

/// Rules name only the first two of each.
const AGENTS: [&str; 3] = ["agent_a_0000", "https://b.example", "agent_c_0000"];
const ACTIONS: [&str; 3] = ["buy", "refund", "read"];
const PATTERNS: [&str; 3] = ["b.example", "*.b.example", "x.b.example"];
const DOMAINS: [&str; 3] = ["b.example", "x.b.example", "y.b.example"];

/// Each agent, with each domain that it can have.
fn identities() -> Vec<(String, Option<&'static str>)> {
    let domains = [None].into_iter().chain(DOMAINS.map(Some));
    let registered = domains.flat_map(|domain| [AGENTS[0], AGENTS[2]].map(|agent| (agent.to_owned(), domain)));
    let unnamed = DOMAINS.map(|domain| (format!("https://{domain}:8443"), Some(domain)));
    registered.chain(unnamed).chain([(AGENTS[1].to_owned(), Some(DOMAINS[0]))]).collect()
}

fn rule() -> impl Strategy<Value = Value> {
    let list = |values: &[&'static str]| option::of(sample::subsequence(values.to_vec(), 1..=2));
    let methods = METHODS.map(|(method, _)| method.as_str());
    ("allow|deny", list(&AGENTS[..2]), list(&PATTERNS), list(&ACTIONS[..2]), list(&methods)).prop_map(
        |(effect, agents, domains, actions, methods)| json!({ "effect": effect, "agents": agents, "domains": domains, "actions": actions, "methods": methods }),
    )
}

/// What the verifier would answer to each proof that can be made.
fn answers(policy: &Policy, signup_is_open: bool) -> Vec<bool> {
    let mut answers = Vec::new();
    for ((agent, domain), action) in identities().iter().flat_map(|agent| ACTIONS.map(|action| (agent, action))) {
        let is_directory = agent.starts_with("https");
        let must_be_named = is_directory && !signup_is_open;
        for ((method, _), is_usable) in
            METHODS.into_iter().zip([!is_directory, true, policy.hosted_agents, policy.oauth])
        {
            answers.extend(
                is_usable.then(|| policy.admits(&Applicant { agent, domain: *domain, action, method, must_be_named })),
            );
        }
    }
    answers
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn it_agrees_with_the_verifier(
        rules in prop::collection::vec(rule(), 0..6),
        default in "allow|deny",
        (hosted_agents, oauth, signup_is_open) in any::<(bool, bool, bool)>(),
    ) {
        let policy = json!({ "default": default, "rules": rules, "hosted_agents": hosted_agents, "oauth": oauth });
        let policy: Policy = serde_json::from_value(policy).unwrap();
        let Analysis { headline, influences } = Analysis::try_all(&policy, signup_is_open).unwrap();
        let expected = answers(&policy, signup_is_open);
        prop_assert_eq!(headline == "No agent passes", !expected.contains(&true));
        if signup_is_open {
            prop_assert_eq!(headline == "Every agent passes", !expected.contains(&false));
        }
        let is_reached = |index: &usize| matches!(influences[*index], Influence::Decisive | Influence::Redundant);
        for (removed, influence) in influences.iter().enumerate() {
            let kept = (0..influences.len()).filter(is_reached).filter(|index| *index != removed);
            let smaller = Policy { rules: kept.map(|index| policy.rules[index].clone()).collect(), ..policy.clone() };
            prop_assert_eq!(answers(&smaller, signup_is_open) != expected, *influence == Influence::Decisive);
        }
    }
}
