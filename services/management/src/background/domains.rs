//! Checking proven domains again.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use notahuman_audit::{Actor, Author};
use notahuman_registry::domains::{self, DomainClaim};

use crate::ManagementService;

const LOOK_EVERY: Duration = Duration::from_secs(30);
const BATCH: i64 = 64;
/// Each also takes a connection to Postgres for a moment.
const AT_ONCE: usize = 4;

impl ManagementService {
    /// Never returns. A failure is logged where it is raised, and its domain is due again in an hour.
    pub async fn recheck_domains(self: Arc<Self>) {
        loop {
            let due = domains::take_due(&self.registry, BATCH).await.unwrap_or_default();
            if due.is_empty() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
            stream::iter(due).for_each_concurrent(AT_ONCE, |claim| self.recheck(claim)).await;
        }
    }

    async fn recheck(&self, claim: DomainClaim) {
        let _ = self.lookups.check_domain(&self.registry, &Author::new(claim.owner_id, Actor::System), &claim).await;
    }
}
