//! What notahuman does through the Kubernetes API: it keeps `Site` and `Agent` resources in the registry, and it
//! keeps the chart's Secrets.

mod agent;
mod context;
mod failure;
mod owner;
mod reconcile;
mod resources;
pub mod secrets;
mod service_accounts;
mod site;

use std::sync::Arc;

use futures_util::{FutureExt, future::join_all};
use kube::CustomResourceExt;
use notahuman::Issuer;
use notahuman_challenges::Challenges;
use notahuman_protocol::Origin;
use sqlx::PgPool;

use crate::{
    context::Context,
    resources::{Agent, Site},
};

/// Reconciles the resources in `namespaces` as `account`'s, until SIGTERM.
pub async fn run(
    db: PgPool,
    challenges: Arc<Challenges>,
    account: String,
    verify: Origin,
    namespaces: &[String],
) -> anyhow::Result<()> {
    let (kube, registry) = (secrets::connect().await?, challenges.registry.clone());
    let context = Arc::new(Context { kube, db, registry, challenges, account, verify: Issuer::new(verify)? });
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
