//! Handing a message to the mail server.

use std::{str::FromStr, time::Duration};

use anyhow::{Context, bail, ensure};
use lettre::{
    Address, AsyncSmtpTransport, AsyncTransport, Tokio1Executor,
    message::{
        Mailbox,
        header::{ContentType, HeaderName, HeaderValue},
    },
    transport::smtp::extension::ClientId,
};
use notahuman_protocol::Origin;
use url::{Host, Url};

use super::Queued;

pub const TIMEOUT: Duration = Duration::from_secs(30);

/// The value of `SMTP_URL`. Off this machine it needs TLS, unless it says `tls=off`.
pub struct SmtpUrl(Url);

impl FromStr for SmtpUrl {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        const EXPECTED: &str = "expected a URL such as smtps://user:password@host or smtp://user:password@host:587";
        let mut url = Url::parse(text).ok().context(EXPECTED)?;
        let is_local = url.host_str().context(EXPECTED)?.parse().is_ok_and(|host: Origin| host.is_loopback());
        ensure!(url.fragment().is_none(), "write a # in the password as %23");
        let query = match (url.scheme(), url.query().map(str::to_ascii_lowercase).as_deref()) {
            ("smtps", None) | ("smtp", Some("tls=off")) => None,
            ("smtp", None) if is_local => None,
            ("smtp", None | Some("tls=required")) => Some("tls=required"),
            ("smtp" | "smtps", _) => bail!("the only parameter is tls=required or tls=off, and only after smtp://"),
            _ => bail!(EXPECTED),
        };
        url.set_query(query);
        Ok(Self(url))
    }
}

/// The value of `MAIL_FROM`.
pub struct Sender(Mailbox);

impl FromStr for Sender {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        text.parse().map(Self).ok().context("expected verify@example.com or Example <verify@example.com>")
    }
}

pub struct Smtp {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

pub(super) struct Failure {
    /// It never quotes the server, whose answer may name the recipient.
    pub cause: String,
    /// The message itself is at fault, so sending it again cannot help.
    pub is_final: bool,
}

impl Smtp {
    pub fn new(SmtpUrl(url): SmtpUrl, Sender(from): Sender) -> anyhow::Result<Self> {
        let mut builder = AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str())?.timeout(Some(TIMEOUT));
        // Many servers refuse a client that greets them as localhost.
        if url.path().len() <= 1 {
            builder = builder.hello_name(ClientId::Domain(from.email.domain().to_owned()));
        }
        Ok(Self { transport: builder.build(), from })
    }

    pub(super) async fn send(&self, queued: &Queued) -> Result<(), Failure> {
        let unwritable = || Failure { cause: "its address cannot be written in a message".into(), is_final: true };
        let message = self.compose(queued).ok_or_else(unwritable)?;
        let error = match tokio::time::timeout(TIMEOUT, self.transport.send(message)).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => error,
            Err(_) => return Err(Failure { cause: "the server did not answer in time".into(), is_final: false }),
        };
        Err(match error.status().map(u16::from) {
            // Any other refusal, such as of our password, is one that the operator can mend.
            Some(status) => {
                Failure { cause: format!("the server answered {status}"), is_final: matches!(status, 550..=553) }
            }
            None => Failure { cause: error.to_string(), is_final: false },
        })
    }

    fn compose(&self, Queued { id, recipient, subject, body, .. }: &Queued) -> Option<lettre::Message> {
        let (user, domain) = recipient.split_once('@')?;
        // In punycode, so that the server need not speak SMTPUTF8.
        let to = Address::new(user, Host::parse(domain).ok()?.to_string()).ok()?;
        let automatic = HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into());
        let message = lettre::Message::builder().from(self.from.clone()).to(to.into()).subject(subject);
        // The same on each attempt, so that a mailbox can drop a second copy.
        let message = message.message_id(Some(format!("<{id}@{}>", self.from.email.domain())));
        message.raw_header(automatic).header(ContentType::TEXT_PLAIN).body(body.clone()).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::SmtpUrl;

    #[test]
    fn plain_text_is_for_this_machine_or_for_who_asks() {
        for (typed, used) in [
            ("smtp://LOCALHOST:1025", "smtp://LOCALHOST:1025"),
            ("smtp://127.0.0.1", "smtp://127.0.0.1"),
            ("smtp://127.0.0.1?tls=required", "smtp://127.0.0.1?tls=required"),
            ("SMTP://relay.example/?TLS=Off", "smtp://relay.example/"),
        ] {
            assert_eq!(typed.parse::<SmtpUrl>().unwrap().0.as_str(), used);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn any_other_url_gets_tls_or_an_error_without_its_password(
            text in r"(smtp|smtps|http)://me:hunter2[#/?@]?@(localhost\.)?[a-z]{1,5}\.example(:[0-9x]{1,3})?/?(\?tls=(required|opportunistic|))?",
        ) {
            match text.parse::<SmtpUrl>() {
                Ok(SmtpUrl(url)) => prop_assert!(url.scheme() == "smtps" || url.query() == Some("tls=required")),
                Err(why) => prop_assert!(!why.to_string().contains("hunter2")),
            }
        }
    }
}
