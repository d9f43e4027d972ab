//! What notahuman does through the Kubernetes API: it keeps `Site` and `Agent` resources in the registry, and it
//! keeps the chart's Secrets.

mod agent;
mod failure;
mod reconcile;
mod resources;
pub mod secrets;
mod site;

use std::sync::Arc;

use anyhow::Context as _;
use futures_util::{FutureExt, future::join_all};
use kube::{Client, CustomResourceExt};
use notahuman::Issuer;
use notahuman_common::Core;
use notahuman_protocol::Origin;

use crate::resources::{Agent, Site};

struct Context {
    kube: Client,
    core: Arc<Core>,
    /// The e-mail address or id of the account that new resources belong to.
    account: String,
    /// The verify service, which activates agents' keys.
    verify: Issuer,
}

/// Reconciles the resources in `namespaces`, until SIGTERM.
pub async fn run(core: Arc<Core>, account: String, verify: Origin, namespaces: &[String]) -> anyhow::Result<()> {
    let context = Arc::new(Context { kube: connect().await?, core, account, verify: Issuer::new(verify)? });
    tracing::info!(?namespaces, "watching Sites and Agents");
    // A watch for each namespace, so that no right is needed anywhere else.
    let watches = namespaces.iter().flat_map(|namespace| {
        [
            reconcile::watch::<Site>(namespace, context.clone()).boxed(),
            reconcile::watch::<Agent>(namespace, context.clone()).boxed(),
        ]
    });
    join_all(watches).await;
    Ok(())
}

/// The CustomResourceDefinitions, as YAML.
pub fn definitions() -> anyhow::Result<String> {
    Ok([serde_saphyr::to_string(&Site::crd())?, serde_saphyr::to_string(&Agent::crd())?].join("---\n"))
}

async fn connect() -> anyhow::Result<Client> {
    Client::try_default().await.context("no Kubernetes cluster is set up: run this in a pod, or set KUBECONFIG")
}
