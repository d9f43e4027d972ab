//! Erasing an account's or an organisation's part of these tables.

use notahuman_common::{
    Result,
    stores::postgres::{delete_in_batches, in_batches},
};
use notahuman_protocol::Timestamp;
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

pub async fn former_addresses(db: &mut PgConnection, account: Uuid) -> Result<Vec<String>> {
    let former = sqlx::query_scalar(
        "select distinct before ->> 'email' from audit_entries
         where organization_id = $1 and action = 'account.email_changed' and before ->> 'email' <> ''",
    );
    Ok(former.bind(account).fetch_all(db).await?)
}

/// A page of the ids, above `after`, of the sites and agents that the organisation had deleted. Their events outlived them.
pub async fn deleted_subjects(db: &PgPool, organization: Uuid, after: &str) -> Result<Vec<String>> {
    let page = sqlx::query_scalar(
        "select target from audit_entries
         where organization_id = $1 and target > $2 and action in ('site.deleted', 'agent.deleted') order by target limit 200",
    );
    Ok(page.bind(organization).bind(after).fetch_all(db).await?)
}

/// Leaves of the organisation's log only the ids that [`deleted_subjects`] reads.
pub async fn erase_log(db: &PgPool, organization: Uuid) -> Result<()> {
    let own = format!("organization_id = '{organization}'");
    delete_in_batches(db, "audit_entries", &format!("{own} and action not in ('site.deleted', 'agent.deleted')"))
        .await?;
    let blank = "update audit_entries set actor_id = null, before = null, after = null";
    Ok(in_batches(db, blank, "audit_entries", &format!("{own} and num_nonnulls(actor_id, before, after) > 0")).await?)
}

pub async fn delete_log(db: &PgPool, organization: Uuid) -> Result<()> {
    Ok(delete_in_batches(db, "audit_entries", &format!("organization_id = '{organization}'")).await?)
}

/// Takes these addresses from every organisation's entries of invitations, up to the time `until`.
pub async fn erase_addresses(db: &PgPool, addresses: &[String], until: Timestamp) -> Result<()> {
    const BLANK: &str = r#"update audit_entries set before = before || '{"email": null}', after = after || '{"email": null}'
        where id = any(array(
            select id from audit_entries where action in ('invitation.created', 'invitation.deleted')
                and coalesce(after, before) ->> 'email' = any($1) and created_at <= $2 limit 1000
        ))"#;
    while sqlx::query(BLANK).bind(addresses).bind(until).execute(db).await?.rows_affected() > 0 {}
    Ok(())
}
