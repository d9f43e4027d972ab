//! Deletes what has ended.

use std::{sync::Arc, time::Duration};

use notahuman_accounts::sessions;
use notahuman_organizations::invitations;

use crate::ManagementService;

const SWEEP_EVERY: Duration = Duration::from_secs(3600);

impl ManagementService {
    /// Deletes what accounts have left behind, now and every hour. Never returns.
    pub async fn sweep(self: Arc<Self>) {
        loop {
            // A failure is logged where it is raised, and the next sweep finds the same rows.
            let _ = sessions::sweep(&self.accounts).await;
            let _ = notahuman_registry::sweep(&self.registry).await;
            let _ = invitations::sweep(self.db()).await;
            let _ = notahuman_audit::log::sweep(self.db()).await;
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }
}
