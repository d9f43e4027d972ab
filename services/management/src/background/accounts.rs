//! Sends mail.

use std::sync::Arc;

use crate::ManagementService;

impl ManagementService {
    /// Never returns.
    pub async fn serve_accounts(self: Arc<Self>) {
        self.accounts.deliver_mail().await
    }
}
