//! Using a link. It is used up in the transaction of what it does, so a refusal leaves it good.

use axum::http::StatusCode;
use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{
    http::Call,
    stores::postgres::{self, is_duplicate},
};
use notahuman_protocol::{Code, secret::Secret};
use serde_json::json;
use sqlx::{PgConnection, Postgres, Transaction};
use tracing::instrument;

use super::{GONE, Link, Purpose, find};
use crate::{
    Accounts, AuthError, Password, User,
    mail::Notice,
    sessions::{self, Method, Session},
    sign_ins,
    users::{self, CameBy, NewUser},
};

const TAKEN: AuthError = AuthError::Refused(
    StatusCode::UNPROCESSABLE_ENTITY,
    "email_exists",
    "This address has an account by now. Sign in to it.",
);

/// Creates the account, with `password` or else that of the sign-up.
#[instrument(name = "links.confirm_sign_up", skip_all)]
pub async fn confirm_sign_up(
    accounts: &Accounts,
    call: &Call,
    token: &Secret,
    password: Option<&str>,
) -> Result<Session, AuthError> {
    let link = open(accounts, call, token, Purpose::Signup).await?;
    if !accounts.signup_is_open && !link.is_invited {
        return Err(AuthError::SIGNUP_CLOSED);
    }
    // The reader of the mailbox cannot tell their own sign-up's link from a stranger's.
    let rival =
        sqlx::query("select from mail_links where email = $1 and password_hash <> $2 and expires_at > now() limit 1");
    let has_rival = rival.bind(&link.email).bind(&link.password_hash).fetch_optional(&accounts.db).await?.is_some();
    let hash = match (password, link.password_hash) {
        (Some(password), _) => Password::new(password)?.hash().await?,
        (None, Some(hash)) if !has_rival => hash,
        (None, _) => Password::random().hash().await?,
    };
    let mut transaction = postgres::begin(&accounts.db).await?;
    let all = sqlx::query_scalar("delete from mail_links where email = $1 and purpose = 'signup' returning hash = $2");
    if !all.bind(&link.email).bind(token.hash()).fetch_all(&mut *transaction).await?.contains(&true) {
        return Err(GONE);
    }
    let came_by = if link.is_invited { CameBy::Invitation } else { CameBy::SignUp };
    let new = NewUser { password_hash: Some(hash), is_confirmed: true, ..NewUser::new(&link.email, came_by) };
    let user = users::insert(&mut transaction, new).await.map_err(|error| match error.code() {
        Code::Conflict => TAKEN,
        _ => error.into(),
    })?;
    let change = sign_ins::change(Action::AccountCreated, user.id, &call.network);
    Ok(sessions::open(transaction, call, user, Method::Link, Some(change)).await?)
}

/// Signs in, and with `password` sets that and ends the other sessions. A second factor is still asked for.
#[instrument(name = "links.reset_password", skip_all)]
pub async fn reset_password(
    accounts: &Accounts,
    call: &Call,
    token: &Secret,
    password: Option<&str>,
) -> Result<Session, AuthError> {
    let link = open(accounts, call, token, Purpose::Recovery).await?;
    let hash = match password {
        Some(password) => Some(Password::new(password)?.hash().await?),
        None => None,
    };
    let (mut transaction, user) = use_up(accounts, &link, token).await?;
    set_confirmed_address(&mut transaction, &user, &link.email).await?;
    let change = hash.as_ref().map(|_| sign_ins::change(Action::AccountPasswordChanged, user.id, &call.network));
    if let Some(hash) = hash {
        users::store_password(&mut transaction, &user, &hash, None).await?;
        accounts.notify(&mut transaction, &user, Notice::PasswordChanged).await?;
    }
    Ok(sessions::open(transaction, call, user, Method::Link, change).await?)
}

/// It opens no session: whoever reads the new mailbox has shown no right to the account.
#[instrument(name = "links.confirm_change", skip_all)]
pub async fn confirm_change(accounts: &Accounts, call: &Call, token: &Secret) -> Result<User, AuthError> {
    let link = open(accounts, call, token, Purpose::EmailChange).await?;
    let (mut transaction, old) = use_up(accounts, &link, token).await?;
    set_confirmed_address(&mut transaction, &old, &link.email).await?;
    accounts.notify(&mut transaction, &old, Notice::AddressChanged { to: &link.email }).await?;
    let change = Change::new(Action::AccountEmailChanged, old.id);
    let change = change.before(json!({ "email": old.email })).after(json!({ "email": link.email }));
    audit::commit(transaction, &Author::account(old.id), change).await?;
    Ok(User::new(old.id, link.email))
}

async fn open(accounts: &Accounts, call: &Call, token: &Secret, purpose: Purpose) -> Result<Link, AuthError> {
    accounts.begin_with_password(&call.network).await?;
    Some(find(&accounts.db, token).await?).filter(|link| link.purpose == purpose).ok_or(GONE)
}

/// Locks the link's account, and voids all of its links.
async fn use_up(
    accounts: &Accounts,
    link: &Link,
    token: &Secret,
) -> Result<(Transaction<'static, Postgres>, User), AuthError> {
    let mut transaction = postgres::begin(&accounts.db).await?;
    let user = users::lock(&mut transaction, link.user_id.ok_or(GONE)?).await?.ok_or(AuthError::DISABLED)?;
    find(&mut *transaction, token).await?;
    users::void_links(&mut transaction, user.id).await?;
    Ok((transaction, user))
}

async fn set_confirmed_address(db: &mut PgConnection, user: &User, email: &str) -> Result<(), AuthError> {
    // The operator's approval was of the old address, which their configuration may name.
    let update = sqlx::query(
        "update users set email = $2, email_confirmed_at = now(), approved = approved and email = $2 where id = $1",
    );
    match update.bind(user.id).bind(email).execute(db).await {
        Err(error) if is_duplicate(&error) => Err(TAKEN),
        updated => Ok(updated.map(drop)?),
    }
}
