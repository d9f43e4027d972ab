//! Sends mail, and removes the history of what was erased.

use std::sync::Arc;

use crate::{ManagementService, erasure::passes};

impl ManagementService {
    /// Never returns.
    pub async fn serve_accounts(self: Arc<Self>) {
        tokio::join!(self.accounts.deliver_mail(), passes::run(self.db()));
    }
}
