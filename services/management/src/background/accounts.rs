use std::sync::Arc;

use crate::ManagementService;

impl ManagementService {
    /// Never returns.
    pub async fn serve_accounts(self: Arc<Self>) {
        std::future::pending().await
    }
}
