//! The words of each message. They are plain text, and no subject holds anything that a user typed.

use notahuman_protocol::Origin;

use super::Notice;

pub struct Message {
    pub(crate) subject: &'static str,
    pub(super) body: String,
    /// For how long it is worth sending.
    pub(crate) hours: i32,
}

impl Message {
    fn new(subject: &'static str, hours: i32, paragraphs: &[&str]) -> Self {
        Self { subject, body: paragraphs.join("\n\n") + "\n", hours }
    }

    pub(crate) fn confirm_sign_up(issuer: &Origin, link: &str) -> Self {
        let ask = format!("To create your account at {issuer}, open this link within 24 hours:");
        Self::new("Confirm your address", 24, &[&ask, link, "If you did not sign up, ignore this. No account is made."])
    }

    pub(crate) fn reset_password(issuer: &Origin, link: &str) -> Self {
        let ask = format!("To choose a new password for your account at {issuer}, open this link within an hour:");
        Self::new(
            "Reset your password",
            1,
            &[&ask, link, "If you did not ask for this, ignore it. Your password stays."],
        )
    }

    pub(crate) fn confirm_change(issuer: &Origin, from: &str, link: &str) -> Self {
        let ask = format!("To move the account of {from} at {issuer} to this address, open this link within an hour:");
        Self::new("Confirm your new address", 1, &[&ask, link, "If that account is not yours, ignore this."])
    }

    pub(crate) fn address_is_taken(issuer: &Origin) -> Self {
        let news =
            format!("Someone asked to use this address at {issuer}, where it has an account. Nothing was changed.");
        let advice = "If that was you, sign in. If you have forgotten your password, reset it here:";
        Self::new("This address has an account already", 24, &[&news, advice, &format!("{issuer}/recover")])
    }

    pub fn invitation(inviter: &str, organization: &str, role: &str, link: &str) -> Self {
        let news = format!("{inviter} invites you to the organisation “{organization}”, with the role of {role}.");
        let ask = "To see the invitation, open this link within 7 days:";
        Self::new(
            "You are invited to an organisation",
            7 * 24,
            &[&news, ask, link, "If you do not know them, ignore this."],
        )
    }

    pub(crate) fn notice(issuer: &Origin, notice: Notice) -> Self {
        let (subject, news) = match notice {
            Notice::PasswordChanged => ("Your password was changed", "has a new password".to_owned()),
            Notice::AddressChanged { to } => ("Your address was changed", format!("now has the address {to}")),
            Notice::SecondFactorAdded => ("A second factor was added", "now asks for a second factor".to_owned()),
            Notice::SecondFactorRemoved => ("Your second factor was removed", "has no second factor now".to_owned()),
            Notice::CompanyConnected => ("Company sign-in was connected", "now takes a company sign-in".to_owned()),
        };
        let advice = "If you did not expect this, tell that service's operator at once.";
        Self::new(subject, 3 * 24, &[&format!("Your account at {issuer} {news}."), advice])
    }
}
