//! Adding, finding and disabling accounts.

mod add;
mod address;
mod details;
mod ensure;
pub(crate) mod identities;

pub(crate) use add::{CameBy, NewUser, insert};
pub use add::{Credential, add};
pub use address::new_address;
pub use details::{Details, details, list};
pub use ensure::{Ensured, ensure};
use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{Result, stores::postgres};
use notahuman_protocol::{Code, secret::Hash};
use serde_json::json;
use sqlx::{PgConnection, PgPool};
use tracing::instrument;
use uuid::Uuid;

use crate::{Accounts, Password, User, sessions};

/// The account of a Supabase user, made on first sight. The id is the tie: an address can change hands.
#[instrument(name = "users.link", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn link(accounts: &Accounts, user: User, invited: Option<&str>) -> Result<User> {
    let known = sqlx::query_as("select email, disabled or password_hash is not null from users where id = $1");
    let change = match known.bind(user.id).fetch_optional(&accounts.db).await? {
        Some((_, true)) => return Err(Code::InvalidSession.into()),
        Some::<(String, bool)>((email, _)) if email == user.email => return Ok(user),
        None if !accounts.admits(&user.email, invited) => {
            let why = format!("Sign-up is closed. Ask the operator to add your Supabase user id, {}.", user.id);
            return Err(Code::InvalidSession.because(why).into());
        }
        None => Change::new(Action::AccountCreated, user.id),
        Some((old, _)) => Change::new(Action::AccountEmailChanged, user.id)
            .before(json!({ "email": old }))
            .after(json!({ "email": user.email })),
    };
    let link = sqlx::query(
        "insert into users (id, email, came_by) values ($1, $2, $3)
         on conflict (id) do update set email = $2 where users.email <> $2 and users.erased_at is null",
    );
    let mut transaction = accounts.db.begin().await?;
    if link
        .bind(user.id)
        .bind(&user.email)
        .bind(CameBy::sign_up(&user.email, invited))
        .execute(&mut *transaction)
        .await?
        .rows_affected()
        == 1
    {
        audit::commit(transaction, &Author::account(user.id), change).await?;
    }
    Ok(user)
}

/// The one account with this e-mail address or id.
#[instrument(name = "users.find", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn find(db: &PgPool, name: &str) -> Result<User> {
    let named = sqlx::query_as("select id, email from users where $1 in (email, id::text) and erased_at is null");
    let mut users: Vec<User> = named.bind(name.trim().to_lowercase()).fetch_all(db).await?;
    match users.pop() {
        Some(user) if users.is_empty() => Ok(user),
        Some(_) => Err(Code::Conflict.because("Several accounts have this address. Name one by its id.").into()),
        None => Err(Code::NotFound.because("No account has this address or id. `users list` shows them all.").into()),
    }
}

/// The account that the operator's configuration names. An address finds only an approved one: a stranger may hold it.
#[instrument(name = "users.find_approved", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn find_approved(db: &PgPool, name: &str) -> Result<User> {
    let named = sqlx::query_scalar("select id::text from users where id::text = $1 or email = $1 and approved");
    let ids: Vec<String> = named.bind(name.trim().to_lowercase()).fetch_all(db).await?;
    if let [id] = &ids[..] {
        return find(db, id).await;
    }
    find(db, name).await?;
    let why =
        "Someone signed up with this address. If it was you, run `users ensure` with its password, or name its id.";
    Err(Code::Conflict.because(why).into())
}

/// Makes sign-ins to the account, and changes to how it signs in, wait. `None` if it is disabled.
pub(crate) async fn lock(db: &mut PgConnection, id: Uuid) -> Result<Option<User>> {
    let lock = sqlx::query_as("select id, email, disabled from users where id = $1 for no key update").bind(id);
    let found: Option<(Uuid, String, bool)> = lock.fetch_optional(db).await?;
    Ok(found.filter(|(_, _, is_disabled)| !is_disabled).map(|(id, email, _)| User::new(id, email)))
}

pub(crate) async fn lock_with_password(db: &mut PgConnection, id: Uuid) -> Result<()> {
    let lock = sqlx::query("select from users where id = $1 and password_hash is not null for no key update").bind(id);
    let why = "This account's password is Supabase's or its company's. Make the change there.";
    Ok(lock.fetch_optional(db).await?.map(drop).ok_or(Code::Conflict.because(why))?)
}

pub(crate) async fn void_links(db: &mut PgConnection, account: Uuid) -> Result<()> {
    Ok(sqlx::query("delete from mail_links where user_id = $1").bind(account).execute(db).await.map(drop)?)
}

/// Voids the account's links and ends its sessions, but for the one whose access token has the hash `keep`.
pub(crate) async fn store_password(db: &mut PgConnection, user: &User, hash: &str, keep: Option<Hash>) -> Result<()> {
    lock_with_password(db, user.id).await?;
    sqlx::query("update users set password_hash = $2 where id = $1").bind(user.id).bind(hash).execute(&mut *db).await?;
    void_links(db, user.id).await?;
    sessions::end_all(db, user.id, keep).await
}

/// Sets the password on the operator's word, and ends every session.
#[instrument(name = "users.set_password", skip_all)]
pub async fn set_password(db: &PgPool, user: &User, password: &Password) -> Result<()> {
    let (hash, mut transaction) = (password.hash().await?, postgres::begin(db).await?);
    store_password(&mut transaction, user, &hash, None).await?;
    audit::commit(transaction, &Author::operator(user.id), Change::new(Action::AccountPasswordChanged, user.id)).await
}

/// Shuts the account out. The caller disables its sites and agents in the same transaction.
#[instrument(name = "users.disable", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn disable(transaction: &mut PgConnection, user: &User) -> Result<()> {
    let disable = sqlx::query(
        "with account as (update users set disabled = true where id = $1) delete from sessions where user_id = $1",
    );
    Ok(disable.bind(user.id).execute(transaction).await.map(drop)?)
}

#[instrument(name = "users.is_enabled", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn is_enabled(db: &PgPool, id: Uuid) -> Result<bool> {
    let is_enabled = sqlx::query_scalar("select exists (select from users where id = $1 and not disabled)");
    Ok(is_enabled.bind(id).fetch_one(db).await?)
}

/// Lets the account sign in again. Its sites and agents stay as they are, for its owner to enable.
#[instrument(name = "users.enable", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn enable(db: &PgPool, user: &User) -> Result<()> {
    let mut transaction = db.begin().await?;
    sqlx::query("update users set disabled = false where id = $1").bind(user.id).execute(&mut *transaction).await?;
    audit::commit(transaction, &Author::operator(user.id), Change::new(Action::AccountEnabled, user.id)).await
}
