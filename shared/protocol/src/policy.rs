//! Which agents a site admits.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::ToSchema;

use crate::{
    Code, Invalid, Object, Refusal,
    checked::{checked_string, words},
    directory::DirectoryUrl,
    domain::DomainPattern,
    id::AgentId,
    parse_field, parse_list,
    quota::Quota,
    text::{Action, Note},
    verification::{Method, Subject},
};

const EMPTY_LIST: &str = "an empty list would match nothing; leave it out to match everything";
const QUOTA_ON_DENY: &str = "only an allow rule can have a quota";
const PASS_TTL_RANGE: &str = "expected at most 3600 seconds, or 0 for no passes";

words! {
    Effect { Allow = "allow", Deny = "deny" }
}

checked_string! {
    /// A registered agent's id, or the origin or URL of a key directory.
    SubjectId
}

impl FromStr for SubjectId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let registered = text.parse::<AgentId>().map(String::from);
        let id = registered.or_else(|_| text.parse::<DirectoryUrl>().map(String::from));
        id.map(Self).map_err(|_| Invalid::new("expected an agent's id (not its name), or a key directory's URL"))
    }
}

/// The first rule that matches decides, and otherwise the default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub default: Effect,
    #[serde(default, deserialize_with = "rules")]
    pub rules: Vec<Rule>,
    /// Accept a signed visit from a hosted agent, which does not sign the challenge's nonce.
    #[serde(default, deserialize_with = "null_is_false")]
    pub hosted_agents: bool,
    /// Seconds that a pass lives: 900 if this is absent, and 0 for no passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, maximum = 3600)]
    pub pass_ttl: Option<PassTtl>,
    /// Give passes to OAuth clients, as the authorization server `ISSUER/oauth/SITE_KEY`. False if this is absent.
    // Left out unless it is set, as an older replica refuses a policy with a field that it does not know.
    #[serde(default, deserialize_with = "null_is_false", skip_serializing_if = "std::ops::Not::not")]
    pub oauth: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub struct PassTtl(u32);

impl TryFrom<u32> for PassTtl {
    type Error = Invalid;

    fn try_from(seconds: u32) -> Result<Self, Invalid> {
        if seconds <= 3600 { Ok(Self(seconds)) } else { Err(Invalid::new(PASS_TTL_RANGE)) }
    }
}

impl FromStr for PassTtl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.trim().parse::<u32>().map_err(|_| Invalid::new(PASS_TTL_RANGE))?.try_into()
    }
}

/// Matches when all of its lists do. A missing list matches everything; an empty one is refused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub effect: Effect,
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Option::is_none")]
    #[schema(min_items = 1)]
    pub agents: Option<Vec<SubjectId>>,
    /// Matches an agent by its proven domain, and never one that has none.
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Option::is_none")]
    #[schema(min_items = 1)]
    pub domains: Option<Vec<DomainPattern>>,
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Option::is_none")]
    #[schema(min_items = 1)]
    pub actions: Option<Vec<Action>>,
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Option::is_none")]
    #[schema(min_items = 1)]
    pub methods: Option<Vec<Method>>,
    #[serde(default, deserialize_with = "quota", skip_serializing_if = "Option::is_none")]
    pub quota: Option<Quota>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<Note>,
}

/// A valid proof, as a policy sees it.
pub struct Applicant<'a> {
    pub agent: &'a str,
    pub domain: Option<&'a str>,
    pub action: &'a str,
    pub method: Method,
    /// Only a rule that names this agent, or its domain, can admit it.
    pub must_be_named: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self { default: Effect::Allow, rules: Vec::new(), hosted_agents: false, pass_ttl: None, oauth: false }
    }
}

impl Policy {
    pub fn admits(&self, applicant: &Applicant<'_>) -> bool {
        self.decide(applicant).0 == Effect::Allow
    }

    /// The answer, and the rule that gives it unless the default does.
    pub fn decide(&self, applicant: &Applicant<'_>) -> (Effect, Option<&Rule>) {
        if !self.takes(applicant.method) {
            return (Effect::Deny, None);
        }
        match self.rules.iter().find(|rule| rule.matches(applicant)) {
            Some(rule) => (rule.effect, Some(rule)),
            None if applicant.must_be_named => (Effect::Deny, None),
            None => (self.default, None),
        }
    }

    /// Whether the method is switched on, whatever the rules say of it.
    pub fn takes(&self, method: Method) -> bool {
        match method {
            Method::WebBotAuthVisit => self.hosted_agents,
            Method::OauthAssertion => self.oauth,
            _ => true,
        }
    }

    /// In seconds.
    pub fn pass_lifetime(&self) -> u32 {
        self.pass_ttl.map_or(900, |ttl| ttl.0)
    }

    /// Whether an allow rule names the agent or its domain, which exempts it from the site's limit.
    pub fn invites(&self, agent: &Subject) -> bool {
        self.rules.iter().any(|rule| rule.effect == Effect::Allow && rule.names(&agent.id, agent.domain.as_deref()))
    }
}

impl Rule {
    /// A rule that matches everything.
    pub fn new(effect: Effect) -> Self {
        Self { effect, agents: None, domains: None, actions: None, methods: None, quota: None, note: None }
    }

    /// Checks the texts of the rule at `path`, as reading it from JSON does.
    pub fn parse(
        path: &str,
        effect: Effect,
        agents: Option<&[String]>,
        domains: Option<&[String]>,
        actions: Option<&[String]>,
        methods: Option<&[String]>,
    ) -> Result<Self, Refusal> {
        Ok(Self {
            effect,
            agents: list(format!("{path}.agents"), agents)?,
            domains: list(format!("{path}.domains"), domains)?,
            actions: list(format!("{path}.actions"), actions)?,
            methods: list(format!("{path}.methods"), methods)?,
            ..Self::new(effect)
        })
    }

    /// Adds a quota and a note to the rule at `path`. An empty note is none.
    pub fn with_terms(self, path: &str, quota: Option<Quota>, note: &str) -> Result<Self, Refusal> {
        if quota.is_some() && self.effect == Effect::Deny {
            return Err(Code::ValidationFailed.at(&format!("{path}.quota"), QUOTA_ON_DENY));
        }
        let note: Note = parse_field(&format!("{path}.note"), note)?;
        Ok(Self { quota, note: (!note.as_str().is_empty()).then_some(note), ..self })
    }

    /// Names the count that the rule's quota keeps for `agent`. It leaves out the quota's size, the rule's place and,
    /// unless the quota is shared, its other agents, so that editing those gives nobody a fresh start.
    pub fn quota_counter(&self, agent: &str) -> Option<String> {
        fn sorted<T>(list: &Option<Vec<T>>, text: fn(&T) -> &str) -> String {
            let mut items: Vec<_> = list.iter().flatten().map(text).collect();
            items.sort_unstable();
            items.join(" ")
        }
        let quota = self.quota?;
        let mut who =
            if quota.shared { format!("all {}", sorted(&self.agents, SubjectId::as_str)) } else { agent.into() };
        if quota.shared && self.domains.is_some() {
            who += &format!(" at {}", sorted(&self.domains, DomainPattern::as_str));
        }
        let (actions, methods) =
            (sorted(&self.actions, Action::as_str), sorted(&self.methods, |method| method.as_str()));
        Some([quota.per.as_str(), &who, &actions, &methods].join("\n"))
    }

    /// Whether it lists neither agents nor domains.
    pub fn is_for_anyone(&self) -> bool {
        self.agents.is_none() && self.domains.is_none()
    }

    pub fn covers_domain(&self, domain: Option<&str>) -> bool {
        let covers = |pattern: &DomainPattern| domain.is_some_and(|domain| pattern.covers(domain));
        self.domains.as_ref().is_none_or(|patterns| patterns.iter().any(covers))
    }

    fn names(&self, agent: &str, domain: Option<&str>) -> bool {
        !self.is_for_anyone()
            && self.agents.as_ref().is_none_or(|agents| agents.iter().any(|named| named.as_str() == agent))
            && self.covers_domain(domain)
    }

    fn matches(&self, applicant: &Applicant<'_>) -> bool {
        let covers_anyone = self.is_for_anyone() && (self.effect == Effect::Deny || !applicant.must_be_named);
        (covers_anyone || self.names(applicant.agent, applicant.domain))
            && self.actions.as_ref().is_none_or(|actions| actions.iter().any(|a| a.as_str() == applicant.action))
            && self.methods.as_ref().is_none_or(|methods| methods.contains(&applicant.method))
    }
}

fn list<T: FromStr<Err = Invalid>>(path: String, items: Option<&[String]>) -> Result<Option<Vec<T>>, Refusal> {
    match items {
        Some([]) => Err(Code::ValidationFailed.at(&path, EMPTY_LIST)),
        items => items.map(|items| parse_list(&path, items)).transpose(),
    }
}

fn not_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<Vec<T>>, D::Error> {
    match Option::<Vec<T>>::deserialize(deserializer)? {
        Some(list) if list.is_empty() => Err(de::Error::custom(EMPTY_LIST)),
        list => Ok(list),
    }
}

fn null_is_false<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn quota<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Quota>, D::Error> {
    Ok(Option::<Object<Quota>>::deserialize(deserializer)?.map(|quota| quota.0))
}

fn rules<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Rule>, D::Error> {
    #[derive(Deserialize)]
    #[serde(try_from = "Object<Rule>")]
    struct Checked(Rule);

    impl TryFrom<Object<Rule>> for Checked {
        type Error = &'static str;

        fn try_from(Object(rule): Object<Rule>) -> Result<Self, Self::Error> {
            if rule.quota.is_some() && rule.effect == Effect::Deny { Err(QUOTA_ON_DENY) } else { Ok(Self(rule)) }
        }
    }

    let rules = Option::<Vec<Checked>>::deserialize(deserializer)?;
    Ok(rules.into_iter().flatten().map(|rule| rule.0).collect())
}
