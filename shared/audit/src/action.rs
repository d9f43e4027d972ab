//! The names of what can be done. They are also the types of webhooks.

macro_rules! actions {
    ($($variant:ident $name:literal)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Action { $($variant),+ }

        impl Action {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }
        }
    };
}

actions! {
    AccountCreated "account.created"
    AccountUpdated "account.updated"
    AccountDisabled "account.disabled"
    AccountEnabled "account.enabled"
    AccountErased "account.erased"
    AccountCompanyConnected "account.company_connected"
    AccountCompanyDisconnected "account.company_disconnected"
    AccountExported "account.exported"
    AccountSignedIn "account.signed_in"
    AccountSignInFailed "account.sign_in_failed"
    AccountSignedOut "account.signed_out"
    AccountPasswordChanged "account.password_changed"
    AccountPasswordResetRequested "account.password_reset_requested"
    AccountEmailChangeRequested "account.email_change_requested"
    AccountEmailChanged "account.email_changed"
    AccountSecondFactorAdded "account.second_factor_added"
    AccountSecondFactorRemoved "account.second_factor_removed"
    AccountRecoveryCodesReplaced "account.recovery_codes_replaced"
    OrganizationCreated "organization.created"
    OrganizationUpdated "organization.updated"
    OrganizationDisabled "organization.disabled"
    OrganizationEnabled "organization.enabled"
    OrganizationErased "organization.erased"
    OrganizationExported "organization.exported"
    MemberJoined "member.joined"
    MemberUpdated "member.updated"
    MemberRemoved "member.removed"
    InvitationCreated "invitation.created"
    InvitationDeleted "invitation.deleted"
    ApiKeyCreated "api_key.created"
    ApiKeyDeleted "api_key.deleted"
    SiteCreated "site.created"
    SiteUpdated "site.updated"
    SiteDisabled "site.disabled"
    SiteEnabled "site.enabled"
    SiteDeleted "site.deleted"
    SiteSecretRotated "site.secret_rotated"
    SiteTransferred "site.transferred"
    SiteReleased "site.released"
    AgentCreated "agent.created"
    AgentUpdated "agent.updated"
    AgentDisabled "agent.disabled"
    AgentEnabled "agent.enabled"
    AgentRevoked "agent.revoked"
    AgentDeleted "agent.deleted"
    AgentTransferred "agent.transferred"
    AgentReleased "agent.released"
    KeyAdded "key.added"
    KeyActivated "key.activated"
    KeyRevoked "key.revoked"
    KeyChallengeRenewed "key.challenge_renewed"
    RegistrationTokenCreated "registration_token.created"
    RegistrationTokenVoided "registration_token.voided"
    DomainCreated "domain.created"
    DomainProven "domain.proven"
    DomainLapsed "domain.lapsed"
    DomainDeleted "domain.deleted"
    TrustCreated "trust.created"
    TrustUpdated "trust.updated"
    TrustDeleted "trust.deleted"
    WebhookCreated "webhook.created"
    WebhookUpdated "webhook.updated"
    WebhookDisabled "webhook.disabled"
    WebhookEnabled "webhook.enabled"
    WebhookDeleted "webhook.deleted"
    WebhookTested "webhook.tested"
    WebhookResent "webhook.resent"
}
