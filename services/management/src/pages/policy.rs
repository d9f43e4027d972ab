//! The policy editor. Adding, moving and removing rules changes only the form, until it is saved.

use askama::Template;
use axum::response::Response;
use notahuman_common::{Result, accounts::User};
use notahuman_protocol::{
    Code,
    id::SiteId,
    key::base64url,
    policy::{Effect, Policy},
    secret::sha256,
    verification::Method,
};
use serde_json::{Value, json};

use super::{
    Flash, Id, Member, Page, Visit,
    form::{Form, input, items},
    view,
};
use crate::sites::{self, Site};

/// The methods that a policy applies to: a simulated proof is outside it.
const METHODS: [(Method, &str); 3] = [
    (Method::Ed25519Challenge, "Registered key"),
    (Method::WebBotAuth, "Web Bot Auth"),
    (Method::WebBotAuthVisit, "Hosted visit"),
];

#[derive(Template)]
#[template(path = "policy.html")]
struct Editor<'a> {
    v: &'a Visit,
    site: Site,
    draft: Draft,
}

/// A policy as typed, which need not be valid yet.
struct Draft {
    default: String,
    rules: Vec<DraftRule>,
    hosted_agents: bool,
    /// A digest of the policy that the editing began from.
    based_on: String,
}

#[derive(Default)]
struct DraftRule {
    effect: String,
    agents: String,
    actions: String,
    methods: Vec<String>,
}

impl DraftRule {
    fn has(&self, method: &Method) -> bool {
        self.methods.iter().any(|ticked| ticked == method.as_str())
    }

    /// Ticked methods that have no checkbox, which saving must not drop.
    fn unlisted(&self) -> impl Iterator<Item = &String> {
        self.methods.iter().filter(|ticked| METHODS.iter().all(|(method, _)| method.as_str() != *ticked))
    }
}

impl Draft {
    fn stored(policy: &Policy) -> Self {
        let rules = policy.rules.iter().map(|rule| DraftRule {
            effect: rule.effect.as_str().to_owned(),
            agents: view::lines(rule.agents.as_deref().unwrap_or_default()),
            actions: view::lines(rule.actions.as_deref().unwrap_or_default()),
            methods: rule.methods.iter().flatten().map(|method| method.as_str().to_owned()).collect(),
        });
        let (default, based_on) = (policy.default.as_str().to_owned(), digest(policy));
        Self { default, rules: rules.collect(), hosted_agents: policy.hosted_agents, based_on }
    }

    fn typed(form: &Form) -> Self {
        let rules = form.all("effect").zip(form.all("agents").zip(form.all("actions"))).enumerate();
        let rules = rules.map(|(index, (effect, (agents, actions)))| DraftRule {
            effect: effect.to_owned(),
            agents: agents.to_owned(),
            actions: actions.to_owned(),
            methods: form.all(&format!("methods.{index}")).map(str::to_owned).collect(),
        });
        Self {
            default: form.get("default").to_owned(),
            rules: rules.collect(),
            hosted_agents: !form.get("hosted_agents").is_empty(),
            based_on: form.get("based_on").to_owned(),
        }
    }

    fn rearrange(&mut self, action: &str) {
        let (action, index) = action.split_once('.').unwrap_or((action, ""));
        match (action, index.parse::<usize>().ok().filter(|index| *index < self.rules.len())) {
            ("add", _) => self.rules.push(DraftRule::default()),
            ("remove", Some(index)) => drop(self.rules.remove(index)),
            ("raise", Some(index @ 1..)) => self.rules.swap(index - 1, index),
            _ => {}
        }
    }

    fn json(&self) -> Value {
        let list = |items: Vec<&str>| (!items.is_empty()).then(|| json!(items));
        let rules = self.rules.iter().map(|rule| {
            let (agents, actions) = (list(items(&rule.agents)), list(items(&rule.actions)));
            let methods = list(rule.methods.iter().map(String::as_str).collect());
            json!({ "effect": rule.effect, "agents": agents, "actions": actions, "methods": methods })
        });
        json!({ "default": self.default, "rules": Value::from_iter(rules), "hosted_agents": self.hosted_agents })
    }
}

fn digest(policy: &Policy) -> String {
    base64url(sha256(json!(policy).to_string()))
}

pub async fn show(Member(v, user): Member, Id(id): Id<SiteId>) -> Page {
    let site = sites::find(&v.core.db, &user, &id).await?;
    v.render(&Editor { v: &v, draft: Draft::stored(&site.policy), site })
}

pub async fn act(Member(mut v, user): Member, Id(id): Id<SiteId>) -> Page {
    let site = sites::find(&v.core.db, &user, &id).await?;
    let mut draft = Draft::typed(&v.form);
    match v.form.get("do") {
        "save" => match save(&v, &user, &site, &draft).await {
            Ok(response) => return Ok(response),
            Err(problem) => v = v.refused(problem),
        },
        action => draft.rearrange(action),
    }
    v.render(&Editor { v: &v, site, draft })
}

async fn save(v: &Visit, user: &User, site: &Site, draft: &Draft) -> Result<Response> {
    // Otherwise an editor left open would silently unblock an agent that was blocked since.
    if draft.based_on != digest(&site.policy) {
        let why = "The policy was changed elsewhere while you were editing. Discard your changes to see it.";
        return Err(Code::Conflict.because(why).into());
    }
    sites::update(&v.core, user, &site.id, input(json!({ "policy": draft.json() }))?).await?;
    Ok(v.go(&format!("/sites/{}", site.id), Flash::Notice("The policy is saved, and in force.".into())))
}
