//! A policy as typed, which need not be valid yet.

use std::collections::HashSet;

use notahuman_common::{Result, http::MAX_BODY};
use notahuman_protocol::{
    Code, parse_field,
    policy::{Policy, Rule},
    quota::Quota,
    verification::Method,
};
use serde_json::json;

use super::METHODS;
use crate::pages::form::{Form, digest, items};

pub struct Draft {
    pub default: String,
    pub rules: Vec<DraftRule>,
    pub hosted_agents: bool,
    pub oauth: bool,
    /// Empty for the default.
    pub pass_ttl: String,
    /// A digest of the policy that the editing began from.
    pub based_on: String,
}

#[derive(Default)]
pub struct DraftRule {
    pub effect: String,
    pub agents: Condition,
    pub domains: Condition,
    pub actions: Condition,
    pub methods: Condition,
    /// The number of requests, or empty for no quota.
    pub quota: String,
    pub per: String,
    pub is_shared: bool,
    pub note: String,
}

/// What a rule is for. "Any" is a choice of its own, so that a list which loses its last item does not widen the rule.
#[derive(Default)]
pub struct Condition {
    pub is_any: bool,
    pub items: Vec<String>,
}

impl Condition {
    fn any() -> Self {
        Self { is_any: true, items: Vec::new() }
    }

    fn stored<T>(list: Option<&[T]>, text: fn(&T) -> &str) -> Self {
        Self { is_any: list.is_none(), items: list.into_iter().flatten().map(|item| text(item).to_owned()).collect() }
    }

    /// The list of rule `index` that names each `noun`, or none for any.
    fn list(&self, index: usize, noun: &str) -> Result<Option<&[String]>> {
        let problem = match (self.is_any, self.items.is_empty()) {
            (true, true) => return Ok(None),
            (false, false) => return Ok(Some(&self.items)),
            (true, false) => format!("they are listed, but “Any {noun}” is ticked too"),
            (false, true) => format!("there are none. Name one, tick “Any {noun}”, or remove the rule"),
        };
        Err(Code::ValidationFailed.at(&format!("rules[{index}].{noun}s"), problem).into())
    }
}

impl DraftRule {
    pub fn has(&self, method: &Method) -> bool {
        self.methods.items.iter().any(|ticked| ticked == method.as_str())
    }

    /// Ticked methods that have no checkbox, which saving must not drop.
    pub fn unlisted(&self) -> impl Iterator<Item = &String> {
        self.methods.items.iter().filter(|ticked| METHODS.iter().all(|(method, _)| method.as_str() != *ticked))
    }
}

impl Draft {
    pub fn stored(policy: &Policy) -> Self {
        let rules = policy.rules.iter().map(|rule| DraftRule {
            effect: rule.effect.as_str().to_owned(),
            agents: Condition::stored(rule.agents.as_deref(), |agent| agent.as_str()),
            domains: Condition::stored(rule.domains.as_deref(), |domain| domain.as_str()),
            actions: Condition::stored(rule.actions.as_deref(), |action| action.as_str()),
            methods: Condition::stored(rule.methods.as_deref(), |method| method.as_str()),
            quota: rule.quota.map(|quota| quota.requests.to_string()).unwrap_or_default(),
            per: rule.quota.map_or("", |quota| quota.per.as_str()).to_owned(),
            is_shared: rule.quota.is_some_and(|quota| quota.shared),
            note: rule.note.clone().map(String::from).unwrap_or_default(),
        });
        let (default, based_on) = (policy.default.as_str().to_owned(), digest(&json!(policy).to_string()));
        let pass_ttl = policy.pass_ttl.map(|_| policy.pass_lifetime().to_string()).unwrap_or_default();
        Self {
            default,
            rules: rules.collect(),
            hosted_agents: policy.hosted_agents,
            oauth: policy.oauth,
            pass_ttl,
            based_on,
        }
    }

    pub fn typed(form: &Form) -> Self {
        let any: HashSet<_> = form.all("any").collect();
        let condition = |name: String| Condition {
            is_any: any.contains(name.as_str()),
            items: form.all(&name).flat_map(items).map(str::to_owned).collect(),
        };
        let rules = form.all("effect").enumerate().map(|(index, effect)| DraftRule {
            effect: effect.to_owned(),
            agents: condition(format!("agents.{index}")),
            domains: condition(format!("domains.{index}")),
            actions: condition(format!("actions.{index}")),
            methods: condition(format!("methods.{index}")),
            quota: form.get(&format!("quota.{index}")).trim().to_owned(),
            per: form.get(&format!("per.{index}")).to_owned(),
            is_shared: !form.get(&format!("shared.{index}")).is_empty(),
            note: form.get(&format!("note.{index}")).to_owned(),
        });
        Self {
            default: form.get("default").to_owned(),
            rules: rules.collect(),
            hosted_agents: !form.get("hosted_agents").is_empty(),
            oauth: !form.get("oauth").is_empty(),
            pass_ttl: form.get("pass_ttl").trim().to_owned(),
            based_on: form.get("based_on").to_owned(),
        }
    }

    pub fn is_based_on(&self, policy: &Policy) -> bool {
        self.based_on == Self::stored(policy).based_on
    }

    /// Whether a browser's form for it, with one more rule, is within the limit on a body.
    pub fn fits_a_request(&self) -> bool {
        /// The names of a rule's fields, which are sent even when they are empty.
        const BYTES_OF_A_RULE: usize = 150;
        let encoded =
            |text: &String| url::form_urlencoded::byte_serialize(text.as_bytes()).map(str::len).sum::<usize>();
        let texts = self.rules.iter().flat_map(|rule| {
            let lists = [&rule.agents, &rule.domains, &rule.actions, &rule.methods];
            lists.into_iter().flat_map(|list| &list.items).chain([&rule.note])
        });
        // The form's other fields take as much as two rules.
        (self.rules.len() + 3) * BYTES_OF_A_RULE + texts.map(|text| encoded(text) + "%0D%0A".len()).sum::<usize>()
            <= MAX_BODY
    }

    pub fn rearrange(&mut self, action: &str) {
        let (action, index) = action.split_once('.').unwrap_or((action, ""));
        match (action, index.parse::<usize>().ok().filter(|index| *index < self.rules.len())) {
            ("add", _) => self.rules.push(DraftRule {
                domains: Condition::any(),
                actions: Condition::any(),
                methods: Condition::any(),
                ..Default::default()
            }),
            ("remove", Some(index)) => drop(self.rules.remove(index)),
            ("raise", Some(index @ 1..)) => self.rules.swap(index - 1, index),
            _ => {}
        }
    }

    pub fn policy(&self) -> Result<Policy> {
        let rules = self.rules.iter().enumerate().map(|(index, rule)| {
            let path = format!("rules[{index}]");
            let (agents, domains) = (rule.agents.list(index, "agent")?, rule.domains.list(index, "domain")?);
            let (actions, methods) = (rule.actions.list(index, "action")?, rule.methods.list(index, "method")?);
            let effect = parse_field(&format!("{path}.effect"), &rule.effect)?;
            let quota = (!rule.quota.is_empty()).then(|| Quota::parse(&path, &rule.quota, &rule.per, rule.is_shared));
            Ok(Rule::parse(&path, effect, agents, domains, actions, methods)?.with_terms(
                &path,
                quota.transpose()?,
                &rule.note,
            )?)
        });
        let rules = rules.collect::<Result<_>>()?;
        let pass_ttl = (!self.pass_ttl.is_empty()).then(|| parse_field("pass_ttl", &self.pass_ttl)).transpose()?;
        Ok(Policy {
            default: parse_field("default", &self.default)?,
            rules,
            hosted_agents: self.hosted_agents,
            oauth: self.oauth,
            pass_ttl,
        })
    }
}
