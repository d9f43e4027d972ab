//! Adding, finding and disabling accounts.

mod address;
mod ensure;

pub use address::new_address;
pub use ensure::{Ensured, ensure};
use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{Result, stores::postgres::is_duplicate};
use notahuman_protocol::{Code, Timestamp, text::Email};
use sqlx::{PgConnection, PgPool};
use tracing::instrument;
use uuid::Uuid;

use crate::{Accounts, Password, User};

#[derive(sqlx::FromRow)]
pub struct Listed {
    pub id: Uuid,
    pub email: String,
    pub is_builtin: bool,
    pub disabled: bool,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy)]
pub enum Credential<'a> {
    Password(&'a Password),
    /// Supabase's id for the user.
    Supabase(Uuid),
}

/// Adds an account on the operator's word. `CONFLICT` if it exists.
pub async fn add(db: &PgPool, email: &Email, credential: Credential<'_>) -> Result<User> {
    insert(db, &new_address(email.as_str())?, credential, true).await
}

/// Adds an account for whoever asks. `CONFLICT` if it exists.
pub(crate) async fn sign_up(db: &PgPool, email: &Email, password: &Password) -> Result<User> {
    insert(db, email, Credential::Password(password), false).await
}

#[instrument(name = "users.insert", skip_all)]
async fn insert(db: &PgPool, email: &Email, credential: Credential<'_>, is_approved: bool) -> Result<User> {
    let (id, hash) = match credential {
        Credential::Password(password) => (None, Some(password.hash().await?)),
        Credential::Supabase(id) => (Some(id), None),
    };
    let insert = sqlx::query_as(
        "insert into users (id, email, password_hash, approved) values (coalesce($1, gen_random_uuid()), $2, $3, $4)
         returning id, email",
    );
    let mut transaction = db.begin().await?;
    let user: User = match insert.bind(id).bind(email).bind(hash).bind(is_approved).fetch_one(&mut *transaction).await {
        Err(error) if is_duplicate(&error) => {
            return Err(Code::Conflict.because("This account exists already. Sign in to it.").into());
        }
        user => user?,
    };
    let author = if is_approved { Author::operator(user.id) } else { Author::account(user.id) };
    audit::commit(transaction, &author, Change::new(Action::AccountCreated, user.id)).await.map(|()| user)
}

/// The account of a Supabase user, made on first sight. The id is the tie: an address can change hands.
#[instrument(name = "users.link", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn link(accounts: &Accounts, user: User, invited: Option<&str>) -> Result<User> {
    let known = sqlx::query_as("select email, disabled or password_hash is not null from users where id = $1");
    let action = match known.bind(user.id).fetch_optional(&accounts.db).await? {
        Some((_, true)) => return Err(Code::InvalidSession.into()),
        Some::<(String, bool)>((email, _)) if email == user.email => return Ok(user),
        None if !accounts.admits(&user.email, invited) => {
            let why = format!("Sign-up is closed. Ask the operator to add your Supabase user id, {}.", user.id);
            return Err(Code::InvalidSession.because(why).into());
        }
        None => Action::AccountCreated,
        Some(_) => Action::AccountEmailChanged,
    };
    let link = sqlx::query(
        "insert into users (id, email) values ($1, $2) on conflict (id) do update set email = $2 where users.email <> $2",
    );
    let mut transaction = accounts.db.begin().await?;
    if link.bind(user.id).bind(&user.email).execute(&mut *transaction).await?.rows_affected() == 1 {
        audit::commit(transaction, &Author::account(user.id), Change::new(action, user.id)).await?;
    }
    Ok(user)
}

#[instrument(name = "users.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(db: &PgPool) -> Result<Vec<Listed>> {
    let all = sqlx::query_as(
        "select id, email, password_hash is not null as is_builtin, disabled, created_at from users order by created_at",
    );
    Ok(all.fetch_all(db).await?)
}

/// The one account with this e-mail address or id.
#[instrument(name = "users.find", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn find(db: &PgPool, name: &str) -> Result<User> {
    let named = sqlx::query_as("select id, email from users where $1 in (email, id::text)");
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

/// Sets the password and ends every session, but for the one whose access token has the hash `keep`. Only the
/// operator keeps none.
#[instrument(name = "users.set_password", skip_all)]
pub async fn set_password(db: &PgPool, user: &User, password: &Password, keep: Option<[u8; 32]>) -> Result<()> {
    let hash = password.hash().await?;
    let mut transaction = db.begin().await?;
    let update = sqlx::query("update users set password_hash = $2 where id = $1 and password_hash is not null");
    if update.bind(user.id).bind(hash).execute(&mut *transaction).await?.rows_affected() == 0 {
        return Err(Code::Conflict.because("This account's password is Supabase's. Change it there.").into());
    }
    // A statement of its own, so that it sees the session of a sign-in that the update had to wait for.
    let end_sessions = sqlx::query("delete from sessions where user_id = $1 and access_hash is distinct from $2");
    end_sessions.bind(user.id).bind(keep).execute(&mut *transaction).await?;
    let author = if keep.is_some() { Author::account(user.id) } else { Author::operator(user.id) };
    audit::commit(transaction, &author, Change::new(Action::AccountPasswordChanged, user.id)).await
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
