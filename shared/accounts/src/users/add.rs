//! New accounts.

use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{Result, stores::postgres::is_duplicate};
use notahuman_protocol::{Code, text::Email};
use sqlx::{PgConnection, PgPool};
use tracing::instrument;
use uuid::Uuid;

use super::{identities, new_address};
use crate::{Password, User, oidc::Issuer};

#[derive(Clone, Copy)]
pub enum Credential<'a> {
    Password(&'a Password),
    /// Supabase's id for the user.
    Supabase(Uuid),
    /// The provider, and its subject for the user.
    Company(&'a Issuer, &'a str),
}

#[derive(Clone, Copy, PartialEq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "kebab-case")]
pub(crate) enum CameBy {
    SignUp,
    Invitation,
    Operator,
    Company,
}

impl CameBy {
    pub fn sign_up(email: &str, invited: Option<&str>) -> Self {
        if invited == Some(email) { Self::Invitation } else { Self::SignUp }
    }
}

pub(crate) struct NewUser<'a> {
    pub id: Option<Uuid>,
    pub email: &'a str,
    pub password_hash: Option<String>,
    pub display_name: Option<String>,
    pub came_by: CameBy,
    pub is_confirmed: bool,
}

impl<'a> NewUser<'a> {
    pub fn new(email: &'a str, came_by: CameBy) -> Self {
        Self { id: None, email, password_hash: None, display_name: None, came_by, is_confirmed: false }
    }
}

/// Adds an account on the operator's word. `CONFLICT` if it exists.
pub async fn add(db: &PgPool, email: &Email, credential: Credential<'_>) -> Result<User> {
    let email = new_address(email.as_str())?;
    let mut new = NewUser::new(email.as_str(), CameBy::Operator);
    match credential {
        Credential::Password(password) => new.password_hash = Some(password.hash().await?),
        Credential::Supabase(id) => new.id = Some(id),
        Credential::Company(..) => {}
    }
    let mut transaction = db.begin().await?;
    let user = insert(&mut transaction, new).await?;
    if let Credential::Company(issuer, subject) = credential {
        identities::insert(&mut transaction, issuer, subject, user.id).await?;
    }
    audit::commit(transaction, &Author::operator(user.id), Change::new(Action::AccountCreated, user.id))
        .await
        .map(|()| user)
}

/// `CONFLICT` if it exists.
#[instrument(name = "users.insert", skip_all)]
pub(crate) async fn insert(db: &mut PgConnection, new: NewUser<'_>) -> Result<User> {
    let insert = sqlx::query_as(
        "insert into users (id, email, password_hash, display_name, came_by, approved, email_confirmed_at)
         values (coalesce($1, gen_random_uuid()), $2, $3, $4, $5, $5 = 'operator', case when $6 then now() end)
         returning id, email",
    );
    let insert = insert.bind(new.id).bind(new.email).bind(new.password_hash).bind(new.display_name);
    match insert.bind(new.came_by).bind(new.is_confirmed).fetch_one(db).await {
        Err(error) if is_duplicate(&error) => {
            Err(Code::Conflict.because("This account exists already. Sign in to it.").into())
        }
        user => Ok(user?),
    }
}
