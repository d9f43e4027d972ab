//! Asking for a link. Neither an answer nor its time shows whether an address has an account.

use std::time::Duration;

use axum::http::StatusCode;
use notahuman_audit::{self as audit, Action, Actor, Author};
use notahuman_common::{Result, http::Call, stores::postgres};
use notahuman_protocol::{parse_field, secret::Secret, text::Email};
use sqlx::{PgConnection, PgExecutor};
use tracing::instrument;
use url::form_urlencoded;
use uuid::Uuid;

use super::{Link, PAGE, Purpose};
use crate::{
    Accounts, AuthError, Password, User, builtin,
    mail::{Message, queue},
    sessions, sign_ins, users,
};

/// Far longer than the statements that only one kind of address needs.
const ANSWER_AFTER: Duration = Duration::from_millis(200);
/// So that nobody can fill a message with a path.
const MAX_NEXT: usize = 300;

pub struct SignUp<'a> {
    pub email: &'a str,
    /// Only for a link that is used through the API, as its page asks for one.
    pub password: Option<&'a str>,
    /// An address that may sign up although sign-up is closed.
    pub invited: Option<&'a str>,
    /// The path that the link's page leads on to.
    pub next: &'a str,
}

pub async fn sign_up(accounts: &Accounts, call: &Call, asked: SignUp<'_>) -> Result<Email, AuthError> {
    begin(accounts, call).await?;
    if !accounts.admits(asked.email, asked.invited) {
        return Err(AuthError::SIGNUP_CLOSED);
    }
    let (email, password) = (users::new_address(asked.email)?, asked.password.map(Password::new).transpose()?);
    charge(accounts, Purpose::Signup, &email, None).await?;
    evenly(async {
        let earlier = latest(&accounts.db, Purpose::Signup, &email).await?.and_then(|link| link.password_hash);
        let password_hash = match password {
            Some(password) => Some(password.hash_like(earlier.as_deref()).await?),
            None => None,
        };
        let is_invited = asked.invited == Some(email.as_str());
        let link =
            Link { purpose: Purpose::Signup, email: email.to_string(), user_id: None, password_hash, is_invited };
        let mut transaction = accounts.db.begin().await?;
        send(accounts, &mut transaction, &link, None, asked.next).await?;
        Ok(transaction.commit().await?)
    })
    .await?;
    Ok(email)
}

pub async fn recover(accounts: &Accounts, call: &Call, email: &str, next: &str) -> Result<Email, AuthError> {
    begin(accounts, call).await?;
    let email = parse_field("email", email)?;
    charge(accounts, Purpose::Recovery, &email, None).await?;
    evenly(async {
        let mut transaction = postgres::begin(&accounts.db).await?;
        // Locked, so that a change of address that is under way voids this link too.
        let account = sqlx::query_as(
            "select id, email from users where email = $1 and password_hash is not null and not disabled for share",
        );
        let Some::<User>(user) = account.bind(&email).fetch_optional(&mut *transaction).await? else { return Ok(()) };
        send(accounts, &mut transaction, &Link::of(&user, Purpose::Recovery, &email), Some(&user), next).await?;
        let change = sign_ins::change(Action::AccountPasswordResetRequested, user.id, &call.network);
        audit::commit(transaction, &Author::new(user.id, Actor::Anonymous), change).await
    })
    .await?;
    Ok(email)
}

/// As with a password, a stolen session is not enough for this.
pub async fn change_address(
    accounts: &Accounts,
    call: &Call,
    user: &User,
    access_token: &Secret,
    current_password: Option<&str>,
    email: &str,
) -> Result<Email, AuthError> {
    begin(accounts, call).await?;
    let email = users::new_address(email)?;
    builtin::check_owner(accounts, &call.network, user, access_token, current_password).await?;
    charge(accounts, Purpose::EmailChange, &email, Some(user.id)).await?;
    evenly(async {
        let mut transaction = postgres::begin(&accounts.db).await?;
        users::lock_with_password(&mut transaction, user.id).await?;
        // After the lock, so that a reset of the password, which ends this session, cannot miss the link.
        sessions::user(&mut *transaction, access_token).await?;
        let replace = sqlx::query("delete from mail_links where user_id = $1 and purpose = 'email_change'");
        replace.bind(user.id).execute(&mut *transaction).await?;
        send(accounts, &mut transaction, &Link::of(user, Purpose::EmailChange, &email), Some(user), "").await?;
        let change = sign_ins::change(Action::AccountEmailChangeRequested, user.id, &call.network);
        audit::commit(transaction, &Author::account(user.id), change).await
    })
    .await?;
    Ok(email)
}

/// Sends another link like the latest that waits for this address, if there is one.
pub async fn resend(accounts: &Accounts, call: &Call, purpose: Purpose, email: &str) -> Result<(), AuthError> {
    begin(accounts, call).await?;
    let email = parse_field("email", email)?;
    charge(accounts, purpose, &email, None).await?;
    Ok(evenly(async {
        let mut transaction = postgres::begin(&accounts.db).await?;
        let Some(link) = latest(&mut *transaction, purpose, &email).await? else { return Ok(()) };
        let account = sqlx::query_as("select id, email from users where id = $1 for share").bind(link.user_id);
        let user: Option<User> = account.fetch_optional(&mut *transaction).await?;
        // Again, now that nothing can void it.
        if latest(&mut *transaction, purpose, &email).await?.is_some_and(|again| again.user_id == link.user_id) {
            send(accounts, &mut transaction, &link, user.as_ref(), "").await?;
        }
        Ok(transaction.commit().await?)
    })
    .await?)
}

impl Link {
    fn of(user: &User, purpose: Purpose, to: &Email) -> Self {
        Self { purpose, email: to.to_string(), user_id: Some(user.id), password_hash: None, is_invited: false }
    }
}

async fn begin(accounts: &Accounts, call: &Call) -> Result<(), AuthError> {
    accounts.begin_with_password(&call.network).await?;
    if accounts.sends_links() {
        return Ok(());
    }
    let why = "This takes a mail server, and none is set up here. Ask the operator.";
    Err(AuthError::Refused(StatusCode::UNPROCESSABLE_ENTITY, "email_provider_disabled", why))
}

async fn charge(accounts: &Accounts, purpose: Purpose, to: &Email, caused_by: Option<Uuid>) -> Result<()> {
    accounts.charge_mail(&purpose.to_string(), to.as_str(), caused_by).await
}

async fn evenly(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::join!(tokio::time::sleep(ANSWER_AFTER), work).1
}

async fn latest(db: impl PgExecutor<'_>, purpose: Purpose, email: &Email) -> Result<Option<Link>> {
    let link = sqlx::query_as(
        "select purpose, email, user_id, password_hash, is_invited from mail_links
         where email = $1 and purpose = $2 and expires_at > now() order by password_hash is null, expires_at desc limit 1",
    );
    Ok(link.bind(email).bind(purpose).fetch_optional(db).await?)
}

/// Stores the link and queues its message. Where the link could not work, the address's owner is told so instead.
#[instrument(name = "links.send", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
async fn send(accounts: &Accounts, db: &mut PgConnection, link: &Link, user: Option<&User>, next: &str) -> Result<()> {
    let (issuer, token) = (&accounts.issuer, Secret::random("link_"));
    let holder = sqlx::query_scalar("select id from users where email = $1 and password_hash is not null");
    let holder: Option<Uuid> = holder.bind(&link.email).fetch_optional(&mut *db).await?;
    if holder.is_some() && link.purpose != Purpose::Recovery {
        return queue::add(db, holder.as_slice(), &link.email, &Message::address_is_taken(issuer)).await;
    }
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("token_hash", token.expose()), ("type", &link.purpose.to_string())])
        .extend_pairs((2..MAX_NEXT).contains(&next.len()).then_some(("next", next)))
        .finish();
    let url = format!("{issuer}{PAGE}?{query}");
    let message = match link.purpose {
        Purpose::Signup => Message::confirm_sign_up(issuer, &url),
        Purpose::Recovery => Message::reset_password(issuer, &url),
        Purpose::EmailChange => Message::confirm_change(issuer, user.map_or("", |user| &user.email), &url),
    };
    let insert = sqlx::query(
        "insert into mail_links (hash, purpose, email, user_id, password_hash, is_invited, expires_at)
         values ($1, $2, $3, $4, $5, $6, now() + make_interval(hours => $7))",
    );
    let insert = insert.bind(token.hash()).bind(link.purpose).bind(&link.email).bind(link.user_id);
    insert.bind(&link.password_hash).bind(link.is_invited).bind(message.hours).execute(&mut *db).await?;
    queue::add(db, link.user_id.as_slice(), &link.email, &message).await
}
