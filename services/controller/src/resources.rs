//! The custom resources. Their values are checked by the registry's own rules, and a refusal becomes a condition.

// Clippy takes the same type in two printer columns for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "notahuman.dev",
    version = "v1alpha1",
    kind = "Site",
    namespaced,
    category = "notahuman",
    status = "Status",
    doc = "A site that asks agents to prove themselves. Its keys and its secret are put in a Secret.",
    printcolumn(name = "Id", type_ = "string", json_path = ".status.id"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct SiteSpec {
    /// The name that people see. By default, the resource's.
    #[schemars(length(min = 1, max = 80))]
    pub display_name: Option<String>,
    /// Where the site is served, such as https://shop.example or *.shop.example.
    #[schemars(length(min = 1, max = 50))]
    pub origins: Vec<String>,
    /// Which agents are admitted. By default, all.
    pub policy: Option<Policy>,
    /// The Secret to make. By default, it has the resource's name.
    pub secret_name: Option<String>,
    /// The id or name of an organisation in which the controller's account is an editor. By default, that account's own.
    pub organization: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// Decides when no rule matches.
    pub default: Effect,
    /// The first rule whose lists all match decides. A missing list matches everything.
    pub rules: Option<Vec<Rule>>,
    /// Accept a signed visit from a hosted agent, which does not sign the challenge's nonce.
    pub hosted_agents: Option<bool>,
    /// Seconds that a pass lives: 900 by default, and 0 for no passes.
    #[schemars(range(max = 3600))]
    pub pass_ttl: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rule {
    pub effect: Effect,
    /// Agents' ids, or the URLs of key directories.
    pub agents: Option<Vec<String>>,
    pub actions: Option<Vec<String>>,
    pub methods: Option<Vec<String>>,
    /// How many proofs and gate requests an allow rule admits.
    pub quota: Option<Quota>,
    /// What the rule is for.
    #[schemars(length(max = 200))]
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Quota {
    #[schemars(range(min = 1))]
    pub requests: u32,
    #[schemars(extend("enum" = ["minute", "hour", "day"]))]
    pub per: String,
    /// One count for all of the rule's agents together. Otherwise each has its own.
    pub shared: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Allow,
    Deny,
}

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "notahuman.dev",
    version = "v1alpha1",
    kind = "Agent",
    namespaced,
    category = "notahuman",
    status = "Status",
    doc = "A registered agent. Its identity file is put in a Secret, for its pods to mount, unless it names their service account.",
    printcolumn(name = "Id", type_ = "string", json_path = ".status.id"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct AgentSpec {
    /// The name that sites see. By default, the resource's.
    #[schemars(length(min = 1, max = 80))]
    pub display_name: Option<String>,
    #[schemars(length(max = 500))]
    pub description: Option<String>,
    #[schemars(length(max = 300))]
    pub website: Option<String>,
    /// Serve its keys at /a/ID, so that other deployments can verify it.
    pub published: Option<bool>,
    /// One of the organisation's proven domains.
    #[schemars(length(max = 253))]
    pub domain: Option<String>,
    /// A service account of this namespace. Its pods become the agent with a projected token, and no Secret is made.
    #[schemars(length(min = 1, max = 253))]
    pub service_account_name: Option<String>,
    /// The Secret to make. By default, it has the resource's name.
    pub secret_name: Option<String>,
    /// The id or name of an organisation in which the controller's account is an editor. By default, that account's own.
    pub organization: Option<String>,
}

/// The tie to the registry is kept here and not in the Secret, which the namespace's users can write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "What the controller has made of the resource.")]
pub struct Status {
    /// Its id in the registry.
    pub id: Option<String>,
    /// The id of the account that made it.
    pub account: Option<String>,
    /// The id of the organisation that has it, unless that is the account's own.
    pub organization: Option<String>,
    #[serde(default)]
    pub conditions: Vec<Condition>,
}
