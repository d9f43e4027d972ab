//! What every operation on accounts needs.

use std::sync::Arc;

use axum::http::StatusCode;
use notahuman_common::{
    fair::Turns,
    limits::{Limit, Limits},
    network::Network,
};
use notahuman_protocol::Origin;
use sqlx::PgPool;
use uuid::Uuid;

use crate::{AuthError, mail::Mailer, oidc::Company, supabase::Supabase};

pub struct Accounts {
    pub db: PgPool,
    pub limits: Arc<Limits>,
    /// With this set, the built-in provider is off.
    pub supabase: Option<Supabase>,
    pub company: Option<Company>,
    pub mailer: Option<Mailer>,
    pub signup_is_open: bool,
    pub takes_passwords: bool,
    /// Where links in mail lead.
    pub(crate) issuer: Origin,
    /// An account takes turns with itself, and so leaves most of a process's ten connections to Postgres to the others.
    pub(crate) requests: Turns<Uuid>,
}

/// The operator's choices of how people get in.
pub struct SignInSettings {
    pub supabase: Option<Supabase>,
    pub company: Option<Company>,
    pub mailer: Option<Mailer>,
    pub signup_is_open: bool,
    pub takes_passwords: bool,
}

impl Accounts {
    pub fn new(db: PgPool, limits: Arc<Limits>, issuer: Origin, settings: SignInSettings) -> Self {
        let SignInSettings { supabase, company, mailer, signup_is_open, takes_passwords } = settings;
        Self { db, limits, supabase, company, mailer, signup_is_open, takes_passwords, issuer, requests: Turns::new(6) }
    }

    /// Whether this address may have a new account.
    pub fn admits(&self, email: &str, invited: Option<&str>) -> bool {
        self.signup_is_open || invited.is_some_and(|invited| invited == email.trim().to_lowercase())
    }

    /// Whether a password can be reset, and an address changed, by a link in mail.
    pub fn sends_links(&self) -> bool {
        self.mailer.is_some() && self.supabase.is_none() && self.takes_passwords
    }

    /// Whether a sign-up waits for its link.
    pub fn confirms_sign_ups(&self) -> bool {
        self.sends_links() && matches!(self.mailer, Some(Mailer::Smtp(_)))
    }

    /// The first step of all that takes or sets a password.
    pub(crate) async fn begin_with_password(&self, network: &Network) -> Result<(), AuthError> {
        self.limits.by_network(Limit::AuthNetwork, network).await?;
        if self.takes_passwords {
            return Ok(());
        }
        let why = "Passwords are off here. Sign in through your company.";
        Err(AuthError::Refused(StatusCode::UNPROCESSABLE_ENTITY, "email_provider_disabled", why))
    }
}
