//! Sessions, from the built-in provider or from Supabase.

use notahuman_audit::Action;
use notahuman_common::{Error, Result, http::Call, limits::Limit};
use notahuman_protocol::{Mode, Origin, secret::Secret, text::Email};

use crate::{
    Accounts, AuthError, User, builtin,
    sessions::{self, Scope, Session},
    sign_ins,
    supabase::Client,
    users,
};

pub use crate::supabase::{REFUSED, Tokens};

fn supabase<'a>(accounts: &'a Accounts, call: &'a Call) -> Option<Client<'a>> {
    accounts.supabase.as_ref().map(|supabase| Client { supabase, call })
}

pub async fn sign_in(accounts: &Accounts, call: &Call, email: &str, password: &str) -> Result<Tokens> {
    let Some(supabase) = supabase(accounts, call) else {
        return tokens_of(builtin::sign_in(accounts, call, email, password).await);
    };
    accounts.limits.by_network(Limit::AuthNetwork, &call.network).await?;
    let tokens = supabase.sign_in(email, password).await;
    if let (Err(REFUSED), Ok(email)) = (tokens.as_ref().map_err(Error::code), email.parse::<Email>()) {
        sign_ins::record_failure(accounts, email.as_str(), &call.network).await?;
    }
    tokens
}

/// `None` if the address must be confirmed first.
pub async fn sign_up(
    accounts: &Accounts,
    call: &Call,
    issuer: &Origin,
    email: &str,
    password: &str,
    invited: Option<&str>,
) -> Result<Option<Tokens>> {
    // With sign-up closed, the built-in provider refuses for both.
    let Some(supabase) = supabase(accounts, call).filter(|_| accounts.admits(email, invited)) else {
        return tokens_of(builtin::sign_up(accounts, call, email, password, invited).await).map(Some);
    };
    accounts.limits.by_network(Limit::AuthNetwork, &call.network).await?;
    supabase.sign_up(issuer, users::new_address(email)?.as_str(), password).await
}

pub async fn refresh(accounts: &Accounts, call: &Call, refresh_token: &Secret) -> Result<Tokens> {
    accounts.limits.by_network(Limit::ManagementNetwork, &call.network).await?;
    let Some(supabase) = supabase(accounts, call) else {
        return tokens_of(sessions::refresh(accounts, refresh_token).await);
    };
    // All users share Supabase's limit on refreshes, so one network may waste only a few of them.
    let failures = format!("refresh:{}", call.network);
    accounts.limits.by_id(Limit::SigninFailures, &failures, Mode::Live).await?;
    let tokens = supabase.refresh(refresh_token).await;
    if tokens.is_ok() {
        // The old token is used up, so the new ones must reach the browser even if this fails.
        let _ = accounts.limits.refund(Limit::SigninFailures, &failures).await;
    }
    tokens
}

pub async fn sign_out(accounts: &Accounts, call: &Call, user: &User, token: &Secret, scope: Scope) -> Result<()> {
    let Some(supabase) = supabase(accounts, call) else {
        return sessions::sign_out(accounts, user, token, scope).await;
    };
    supabase.sign_out(token, scope != Scope::Local).await?;
    sign_ins::record(accounts, Action::AccountSignedOut, user.id, &call.network).await
}

pub async fn change_password(
    accounts: &Accounts,
    call: &Call,
    user: &User,
    token: &Secret,
    current: &str,
    new: &str,
) -> Result<()> {
    let Some(supabase) = supabase(accounts, call) else {
        return builtin::change_password(accounts, &call.network, user, token, Some(current), new)
            .await
            .map_err(refusal);
    };
    // Supabase checks `current_password` only where the project has turned that on, so a sign-in checks it here.
    let trial = sign_in(accounts, call, &user.email, current).await.map_err(|error| match error.code() {
        REFUSED => refusal(AuthError::WRONG_CURRENT_PASSWORD),
        _ => error,
    })?;
    supabase.sign_out(&trial.access_token, false).await?;
    supabase.change_password(token, current, new).await?;
    sign_ins::record(accounts, Action::AccountPasswordChanged, user.id, &call.network).await
}

pub fn tokens_of(session: Result<Session, AuthError>) -> Result<Tokens> {
    session.map(|Session { access_token, refresh_token, .. }| Tokens { access_token, refresh_token }).map_err(refusal)
}

/// For a page, which shows only the message.
pub fn refusal(error: AuthError) -> Error {
    match error {
        AuthError::Refused(_, _, message) => REFUSED.because(message).into(),
        AuthError::Other(error) => error,
    }
}
