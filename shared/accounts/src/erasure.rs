//! Erasing an account's part of these tables.

use notahuman_common::Result;
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

/// Leaves a blank, disabled row, so that the id is never used again, even by the Supabase user who had it.
pub async fn erase_account(db: &mut PgConnection, id: Uuid) -> Result<()> {
    let blank = sqlx::query(
        "update users set email = '', password_hash = null, display_name = null, email_confirmed_at = null, came_by = null,
             approved = false, disabled = true, erased_at = coalesce(erased_at, now())
         where id = $1",
    );
    blank.bind(id).execute(&mut *db).await?;
    // A statement of its own, so that it sees the session of a sign-in that the update had to wait for.
    let delete = sqlx::query(
        "with sessions as (delete from sessions where user_id = $1),
         partial as (delete from partial_sign_ins where user_id = $1),
         networks as (delete from known_networks where user_id = $1),
         factors as (delete from second_factors where user_id = $1),
         identities as (delete from company_identities where user_id = $1)
         delete from mail_links where user_id = $1",
    );
    Ok(delete.bind(id).execute(db).await.map(drop)?)
}

/// Those of `addresses` that no account has now. What others keep of one that does is that account's.
pub async fn unclaimed(db: &PgPool, addresses: &[String]) -> Result<Vec<String>> {
    let unclaimed =
        sqlx::query_scalar("select unnest($1::text[]) except select email from users where email = any($1)");
    Ok(unclaimed.bind(addresses).fetch_all(db).await?)
}

/// Deletes the mail that waits and names an account or an organisation, or is to one of these addresses. That of a
/// new sign-up stays.
pub async fn erase_mail(db: &PgPool, about: Uuid, addresses: &[String]) -> Result<()> {
    let delete = sqlx::query("delete from mail_queue where $1 = any(about) or recipient = any($2) and about <> '{}'");
    Ok(delete.bind(about).bind(addresses).execute(db).await.map(drop)?)
}
