//! The built-in account provider. It speaks the part of Supabase Auth that `@supabase/auth-js` uses.

use axum::http::StatusCode;
use notahuman_common::{Error, limits::Limit, network::Network};
use notahuman_protocol::{
    Code, Mode,
    key::base64url,
    secret::{Secret, sha256},
    text::Email,
};
use tracing::instrument;
use uuid::Uuid;

use crate::{
    Accounts, AuthError, Password, User, password,
    sessions::{self, Session},
    sign_ins, users,
};

/// `invited` is an address that may sign up although sign-up is closed.
pub async fn sign_up(
    accounts: &Accounts,
    network: &Network,
    email: &str,
    password: &str,
    invited: Option<&str>,
) -> Result<Session, AuthError> {
    const REFUSED: StatusCode = StatusCode::UNPROCESSABLE_ENTITY;
    accounts.limits.by_network(Limit::AuthNetwork, network).await?;
    if !accounts.admits(email, invited) {
        return Err(AuthError::Refused(
            REFUSED,
            "signup_disabled",
            "Sign-up is closed. Ask the operator for an account.",
        ));
    }
    let user = users::sign_up(&accounts.db, &users::new_address(email)?, &Password::new(password)?).await.map_err(
        |error| match error.code() {
            Code::Conflict => AuthError::Refused(
                REFUSED,
                "user_already_exists",
                "This address has an account already. Sign in to it.",
            ),
            _ => error.into(),
        },
    )?;
    sessions::open(accounts, user, network, None).await
}

pub async fn sign_in(
    accounts: &Accounts,
    network: &Network,
    email: &str,
    password: &str,
) -> Result<Session, AuthError> {
    accounts.limits.by_network(Limit::AuthNetwork, network).await?;
    let email: Email = email.parse().map_err(|_| AuthError::WRONG_CREDENTIALS)?;
    let refusal = match check_password(accounts, network, &email, password).await? {
        Some(Stored { disabled: true, .. }) => {
            AuthError::Refused(StatusCode::BAD_REQUEST, "user_banned", "This account is disabled. Ask the operator.")
        }
        Some(Stored { id, password_hash, .. }) => {
            return sessions::open(accounts, User::new(id, email), network, Some(&password_hash)).await;
        }
        None => AuthError::WRONG_CREDENTIALS,
    };
    sign_ins::record_failure(accounts, email.as_str(), network).await?;
    Err(refusal)
}

#[derive(sqlx::FromRow)]
struct Stored {
    id: Uuid,
    password_hash: String,
    disabled: bool,
    knows_network: bool,
}

/// The account, if this is its password. Every guess goes through here, so that all count against the same limits.
#[instrument(name = "users.check_password", skip_all)]
async fn check_password(
    accounts: &Accounts,
    network: &Network,
    email: &Email,
    password: &str,
) -> Result<Option<Stored>, Error> {
    let account = sqlx::query_as(
        "select id, password_hash, disabled,
             exists (select from known_networks where user_id = id and network = $2) as knows_network
         from users where email = $1 and password_hash is not null",
    );
    let account: Option<Stored> = account.bind(email).bind(network.to_string()).fetch_optional(&accounts.db).await?;

    // Counted as a failure first and given back on success, so that guesses made all at once cannot pass the limits.
    let address = base64url(sha256(email.as_str()));
    let mut counters = vec![(Limit::SigninFailures, format!("{address}:{network}"))];
    if !account.as_ref().is_some_and(|account| account.knows_network) {
        counters.push((Limit::SigninStrangers, address));
    }
    for (limit, subject) in &counters {
        accounts.limits.by_id(*limit, subject, Mode::Live).await?;
    }
    let is_right = password::verify(password, account.as_ref().map(|account| account.password_hash.clone())).await;
    if !matches!(is_right, Ok(false)) {
        for (limit, subject) in &counters {
            accounts.limits.refund(*limit, subject).await?;
        }
    }
    Ok(if is_right? { account } else { None })
}

/// Changes the password, and ends every session but the one with `access_token`.
///
/// A stolen session must not be enough for that, so it takes the current password or a sign-in of just now.
pub async fn change_password(
    accounts: &Accounts,
    network: &Network,
    user: &User,
    access_token: &Secret,
    current: Option<&str>,
    new: &str,
) -> Result<(), AuthError> {
    accounts.limits.by_network(Limit::AuthNetwork, network).await?;
    let new = Password::new(new)?;
    if let Some(current) = current {
        let email = user.email.parse().map_err(|_| AuthError::WRONG_CURRENT_PASSWORD)?;
        check_password(accounts, network, &email, current).await?.ok_or(AuthError::WRONG_CURRENT_PASSWORD)?;
    } else if !sessions::has_just_signed_in(accounts, access_token).await? {
        let why = "Send `current_password` too, as this session signed in more than five minutes ago.";
        return Err(AuthError::Refused(StatusCode::BAD_REQUEST, "current_password_required", why));
    }
    Ok(users::set_password(&accounts.db, user, &new, Some(access_token.hash())).await?)
}
