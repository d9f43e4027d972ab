//! Changes to who may do what in an organisation take turns.

use notahuman_audit::{Actor, Author};
use notahuman_common::{Result, stores::postgres};
use notahuman_protocol::Code;
use sqlx::{PgPool, Postgres, Transaction};
use uuid::Uuid;

pub(crate) type Locked = Transaction<'static, Postgres>;

/// The lock does not hold up the foreign keys of sites and agents.
pub(crate) async fn lock(db: &PgPool, organization: Uuid) -> Result<Locked> {
    let mut transaction = postgres::begin(db).await?;
    let lock = sqlx::query("select from organizations where id = $1 for no key update").bind(organization);
    lock.fetch_optional(&mut *transaction).await?.ok_or(Code::NotFound)?;
    Ok(transaction)
}

/// Checks the author again, so that an owner who is being removed cannot leave an invitation or a key behind.
pub(crate) async fn lock_as_owner(db: &PgPool, author: &Author) -> Result<Locked> {
    let mut transaction = lock(db, author.organization).await?;
    let (Actor::User(id) | Actor::ApiKey(id)) = author.actor else { return Err(Code::Forbidden.into()) };
    let owner = sqlx::query(
        "select from members where organization_id = $1 and user_id = $2 and role = 'owner'
         union all select from api_keys where organization_id = $1 and id = $2 and role = 'owner'",
    );
    owner.bind(author.organization).bind(id).fetch_optional(&mut *transaction).await?.ok_or(Code::Forbidden)?;
    Ok(transaction)
}
