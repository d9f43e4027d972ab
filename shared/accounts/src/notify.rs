//! Which mail is sent, within the limits on each recipient and each sender.

use notahuman_common::{Result, limits::Limit};
use notahuman_protocol::{Code, Mode, key::base64url, secret::sha256};
use sqlx::PgConnection;
use uuid::Uuid;

use crate::{
    Accounts, User,
    mail::{Message, Notice, queue},
};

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
