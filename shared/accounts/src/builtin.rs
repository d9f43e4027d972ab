//! The built-in account provider. It speaks the part of Supabase Auth that `@supabase/auth-js` uses.

use axum::http::StatusCode;
use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{Error, http::Call, limits::Limit, network::Network, stores::postgres};
use notahuman_protocol::{
    Code, Mode,
    key::base64url,
    secret::{Secret, sha256},
    text::Email,
};
use tracing::instrument;
use uuid::Uuid;

use crate::{
    Accounts, AuthError, Password, User,
    mail::Notice,
    password,
    sessions::{self, Method, Session},
    sign_ins,
    users::{self, CameBy, NewUser},
};

/// Makes the account at once, with no link. `invited` is an address that may sign up although sign-up is closed.
pub async fn sign_up(
    accounts: &Accounts,
    call: &Call,
    email: &str,
    password: &str,
    invited: Option<&str>,
) -> Result<Session, AuthError> {
    accounts.begin_with_password(&call.network).await?;
    if !accounts.admits(email, invited) {
        return Err(AuthError::SIGNUP_CLOSED);
    }
    let email = users::new_address(email)?;
    let password_hash = Some(Password::new(password)?.hash().await?);
    let new = NewUser { password_hash, ..NewUser::new(email.as_str(), CameBy::sign_up(email.as_str(), invited)) };
    let mut transaction = accounts.db.begin().await?;
    let user = users::insert(&mut transaction, new).await.map_err(|error| match error.code() {
        Code::Conflict => AuthError::Refused(
            StatusCode::UNPROCESSABLE_ENTITY,
            "user_already_exists",
            "This address has an account already. Sign in to it.",
        ),
        _ => error.into(),
    })?;
    let change = Change::new(Action::AccountCreated, user.id);
    Ok(sessions::open(transaction, call, user, Method::Password, Some(change)).await?)
}

pub async fn sign_in(accounts: &Accounts, call: &Call, email: &str, password: &str) -> Result<Session, AuthError> {
    accounts.begin_with_password(&call.network).await?;
    let email: Email = email.parse().map_err(|_| AuthError::WRONG_CREDENTIALS)?;
    let refusal = match check_password(accounts, &call.network, &email, password).await? {
        Some(Stored { disabled: true, .. }) => AuthError::DISABLED,
        Some(Stored { id, password_hash, .. }) => {
            let mut transaction = postgres::begin(&accounts.db).await?;
            // The password may have changed while it was checked.
            let same = sqlx::query_as("select id, email from users where id = $1 and password_hash = $2 for share");
            let user = same.bind(id).bind(password_hash).fetch_optional(&mut *transaction).await?;
            let user = user.ok_or(AuthError::WRONG_CREDENTIALS)?;
            return Ok(sessions::open(transaction, call, user, Method::Password, None).await?);
        }
        None => AuthError::WRONG_CREDENTIALS,
    };
    sign_ins::record_failure(accounts, email.as_str(), &call.network).await?;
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
pub async fn change_password(
    accounts: &Accounts,
    network: &Network,
    user: &User,
    access_token: &Secret,
    current: Option<&str>,
    new: &str,
) -> Result<(), AuthError> {
    accounts.begin_with_password(network).await?;
    let new = Password::new(new)?;
    check_owner(accounts, network, user, access_token, current).await?;
    let (hash, mut transaction) = (new.hash().await?, postgres::begin(&accounts.db).await?);
    users::store_password(&mut transaction, user, &hash, Some(access_token.hash())).await?;
    accounts.notify(&mut transaction, user, Notice::PasswordChanged).await?;
    let change = Change::new(Action::AccountPasswordChanged, user.id);
    Ok(audit::commit(transaction, &Author::account(user.id), change).await?)
}

/// A stolen session must not be enough to take the account, so that takes the current password or a sign-in of just now.
pub(crate) async fn check_owner(
    accounts: &Accounts,
    network: &Network,
    user: &User,
    access_token: &Secret,
    current: Option<&str>,
) -> Result<(), AuthError> {
    if let Some(current) = current {
        let email = user.email.parse().map_err(|_| AuthError::WRONG_CURRENT_PASSWORD)?;
        let account = check_password(accounts, network, &email, current).await?;
        account.filter(|account| account.id == user.id).ok_or(AuthError::WRONG_CURRENT_PASSWORD)?;
    } else if !accounts.has_just_signed_in(access_token).await? {
        let why = "Send `current_password` too, as this session signed in more than five minutes ago.";
        return Err(AuthError::Refused(StatusCode::BAD_REQUEST, "current_password_required", why));
    }
    Ok(())
}
