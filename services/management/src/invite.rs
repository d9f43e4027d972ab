//! Inviting someone, from the API or the dashboard.

use notahuman_common::Result;
use notahuman_organizations::{
    Access, SignedInOwner,
    invitations::{self, CreatedInvitation, NewInvitation},
};

use crate::ManagementService;

impl ManagementService {
    pub(crate) async fn invite(&self, access: &Access<SignedInOwner>, new: NewInvitation) -> Result<CreatedInvitation> {
        invitations::create(self.db(), &self.issuer, access, new).await
    }
}
