//! The product through HTTP and its programs, on real servers. One binary, so that tests can share a deployment.

mod accounts;
mod agents;
mod backpressure;
mod challenges;
mod cli;
mod conventions;
mod dev;
mod directories;
mod ensure;
mod error_pages;
mod events;
mod flow;
mod identity;
mod internal_errors;
mod keys;
mod leftovers;
mod limits;
mod operator;
mod outages;
mod outside_clients;
mod people;
mod projection;
mod proofs;
mod read_refusals;
mod records;
mod required_settings;
mod rotation;
mod signer;
mod sites;
mod siteverify;
mod standing;
mod stores;
mod supabase;
mod teams;
mod tokens;
mod tutorials;
mod upgrade;
mod usage;
mod vectors;
mod verifier_role;
mod web_bot_auth;

use notahuman_tests::{Account, Agent, Deployment, Site, shared};

/// An account with a site and an agent.
async fn cast_of(deployment: &Deployment) -> (Account, Site, Agent) {
    let owner = deployment.account().await;
    let (site, agent) = tokio::join!(owner.site(), owner.agent());
    (owner, site, agent)
}

async fn cast() -> (Account, Site, Agent) {
    cast_of(shared()).await
}

/// `object` with the members of `changes` put in.
fn with(object: &serde_json::Value, changes: serde_json::Value) -> serde_json::Value {
    let mut object = object.clone();
    object.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object
}

/// The standard output of a program that must have succeeded.
#[track_caller]
fn printed(output: std::process::Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[track_caller]
fn assert_fails(output: std::process::Output, saying: &str) {
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && complaint.contains(saying), "expected {saying:?}, got {complaint:?}");
}
