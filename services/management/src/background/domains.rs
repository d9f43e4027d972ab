use std::sync::Arc;

use crate::ManagementService;

impl ManagementService {
    /// Never returns.
    pub async fn recheck_domains(self: Arc<Self>) {
        std::future::pending().await
    }
}
