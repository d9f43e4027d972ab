//! Mail to people: what it says, and how it is sent.

mod messages;
pub(crate) mod queue;
mod smtp;

use std::io::Write;

pub use messages::Message;
pub use smtp::{Sender, Smtp, SmtpUrl};
use uuid::Uuid;

pub enum Mailer {
    Smtp(Box<Smtp>),
    /// Standard output, for `dev`.
    Printer,
}

#[derive(sqlx::FromRow)]
struct Queued {
    id: Uuid,
    recipient: String,
    subject: String,
    body: String,
    attempts: i32,
}

impl Mailer {
    async fn send(&self, queued: &Queued) -> Result<(), smtp::Failure> {
        let Queued { recipient, subject, body, .. } = queued;
        match self {
            Self::Smtp(server) => server.send(queued).await,
            Self::Printer => writeln!(std::io::stdout(), "\nMail to {recipient}: {subject}\n\n{body}")
                .map_err(|cause| smtp::Failure { cause: cause.to_string(), is_final: true }),
        }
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
