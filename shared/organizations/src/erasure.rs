//! Erasing an account's or an organisation's part of these tables.

use notahuman_audit::{Actor, Author};
use notahuman_common::Result;
use notahuman_protocol::{Code, Timestamp};
use sqlx::{PgConnection, PgExecutor, PgPool};
use uuid::Uuid;

/// An organisation, but for its personal one, that nobody could use without this account.
#[derive(sqlx::FromRow)]
pub struct OwnedAlone {
    pub id: Uuid,
    pub name: String,
    pub has_other_members: bool,
    pub disabled: bool,
}

pub async fn owned_alone(db: impl PgExecutor<'_>, account: Uuid) -> Result<Vec<OwnedAlone>> {
    let owned = sqlx::query_as(
        "select o.id, name, disabled, exists (select from members where organization_id = o.id and user_id <> $1) as has_other_members
         from organizations o join members own on own.organization_id = o.id
         where own.user_id = $1 and own.role = 'owner' and account_id is null and not exists (
             select from members join users u on u.id = user_id
             where organization_id = o.id and user_id <> $1 and role = 'owner' and not u.disabled
         )
         order by name",
    );
    Ok(owned.bind(account).fetch_all(db).await?)
}

/// Locks the account's organisations, so that no other owner leaves one meanwhile, and gives their ids.
pub async fn lock_memberships(db: &mut PgConnection, account: Uuid) -> Result<Vec<Uuid>> {
    let lock = sqlx::query_scalar(
        "select id from organizations where id in (select organization_id from members where user_id = $1)
         order by id for no key update",
    );
    Ok(lock.bind(account).fetch_all(db).await?)
}

pub async fn leave_all(db: &mut PgConnection, account: Uuid) -> Result<()> {
    let leave = sqlx::query(
        "with voided as (delete from invitations where invited_by = $1) delete from members where user_id = $1",
    );
    Ok(leave.bind(account).execute(db).await.map(drop)?)
}

/// Locks the author's organisation, and checks again that the author may erase it.
pub async fn lock_for_erasure(db: &mut PgConnection, author: &Author) -> Result<()> {
    let lock = sqlx::query_scalar("select account_id is not null from organizations where id = $1 for update");
    if lock.bind(author.organization).fetch_optional(&mut *db).await?.ok_or(Code::NotFound)? {
        return Err(Code::Conflict
            .because("A personal organisation goes only with its account. Delete that instead.")
            .into());
    }
    let Actor::User(user) = author.actor else { return Ok(()) };
    let owner = sqlx::query("select from members where organization_id = $1 and user_id = $2 and role = 'owner'");
    Ok(owner.bind(author.organization).bind(user).fetch_optional(db).await?.map(drop).ok_or(Code::Forbidden)?)
}

/// Its members, invitations, API keys, webhooks and domains go with it. Its sites and agents must be gone.
pub async fn delete(db: &mut PgConnection, organization: Uuid) -> Result<()> {
    Ok(sqlx::query("delete from organizations where id = $1").bind(organization).execute(db).await.map(drop)?)
}

/// Withdraws the invitations to these addresses, up to the time `until`.
pub async fn erase_addresses(db: &PgPool, addresses: &[String], until: Timestamp) -> Result<()> {
    let delete = sqlx::query("delete from invitations where email = any($1) and created_at <= $2");
    Ok(delete.bind(addresses).bind(until).execute(db).await.map(drop)?)
}
