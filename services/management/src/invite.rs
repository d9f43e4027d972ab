//! Inviting someone, from the API or the dashboard.

use notahuman_accounts::mail::Message;
use notahuman_common::Result;
use notahuman_organizations::{
    Access, SignedInOwner,
    invitations::{self, CreatedInvitation, NewInvitation},
    organizations,
};

use crate::ManagementService;

impl ManagementService {
    pub(crate) async fn invite(&self, access: &Access<SignedInOwner>, new: NewInvitation) -> Result<CreatedInvitation> {
        let (inviter, organization) = (access.person()?, organizations::read(self.db(), access).await?);
        let created = invitations::create(self.db(), &self.issuer, access, new).await?;
        let invitation = &created.invitation;
        let message =
            Message::invitation(&inviter.email, &organization.name, &invitation.role.to_string(), &created.url);
        // A failure is logged where it is raised. The link is shown only this once, so the owner must get it even then.
        let _ = self.accounts.mail_invitation(inviter, organization.id, &invitation.email, message).await;
        Ok(created)
    }
}
