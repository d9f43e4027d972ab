//! Mail to people: what it says, how much of it they get, and how it is sent.

mod messages;
pub(crate) mod queue;
mod smtp;

use std::io::Write;

pub use messages::Message;
use notahuman_common::{Result, limits::Limit};
use notahuman_protocol::{Code, Mode, key::base64url, secret::sha256};
pub use smtp::{Sender, Smtp, SmtpUrl};
use sqlx::PgConnection;
use uuid::Uuid;

use crate::{Accounts, User};

pub enum Mailer {
    Smtp(Box<Smtp>),
    /// Standard output, for `dev`.
    Printer,
}

impl Mailer {
    async fn send(&self, queued: &queue::Queued) -> Result<(), smtp::Failure> {
        let queue::Queued { recipient, subject, body, .. } = queued;
        match self {
            Self::Smtp(server) => server.send(queued).await,
            Self::Printer => writeln!(std::io::stdout(), "\nMail to {recipient}: {subject}\n\n{body}")
                .map_err(|cause| smtp::Failure { cause: cause.to_string(), is_final: true }),
        }
    }
}

impl Accounts {
    /// Sends what is queued. Never returns.
    pub async fn deliver_mail(&self) {
        match &self.mailer {
            Some(mailer) => queue::deliver(&self.db, mailer).await,
            None => std::future::pending().await,
        }
    }

    /// Each kind is counted apart, so that a stranger who asks for one keeps no other from its recipient.
    pub(crate) async fn charge_mail(&self, kind: &str, to: &str, caused_by: Option<Uuid>) -> Result<()> {
        if let Some(account) = caused_by {
            self.limits.by_id(Limit::MailUser, &account.to_string(), Mode::Live).await?;
        }
        self.limits.by_id(Limit::MailRecipient, &format!("{kind}:{}", base64url(sha256(to))), Mode::Live).await
    }

    /// Whether a message that can be done without is to be sent.
    async fn may_mail(&self, message: &Message, to: &str, caused_by: Option<Uuid>) -> Result<bool> {
        if self.mailer.is_none() {
            return Ok(false);
        }
        match self.charge_mail(&message.subject.replace(' ', "-"), to, caused_by).await {
            Err(error) if error.code() == Code::RateLimited => Ok(false),
            charged => charged.map(|()| true),
        }
    }

    /// Tells an account of a change to it, in that change's transaction.
    pub async fn notify(&self, db: &mut PgConnection, user: &User, notice: Notice<'_>) -> Result<()> {
        let message = Message::notice(&self.issuer, notice);
        if self.may_mail(&message, &user.email, None).await? {
            queue::add(db, &[user.id], &user.email, &message).await?;
        }
        Ok(())
    }

    pub async fn mail_invitation(&self, inviter: &User, organization: Uuid, to: &str, message: Message) -> Result<()> {
        if self.may_mail(&message, to, Some(inviter.id)).await? {
            queue::add(&mut *self.db.acquire().await?, &[organization, inviter.id], to, &message).await?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub enum Notice<'a> {
    PasswordChanged,
    AddressChanged { to: &'a str },
    SecondFactorAdded,
    SecondFactorRemoved,
    CompanyConnected,
}
