//! What the operator sees and decides of organisations.

use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::Timestamp;
use serde_json::json;
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

use crate::lock::lock;

#[derive(sqlx::FromRow)]
pub struct Listed {
    pub id: Uuid,
    pub name: String,
    pub personal: bool,
    pub owners: Vec<String>,
    pub members: i64,
    pub is_enabled: bool,
    pub admits_newcomers: bool,
    pub created_at: Timestamp,
}

/// Those with these ids, or else all. Oldest first.
pub async fn list(db: &PgPool, ids: Option<&[Uuid]>) -> Result<Vec<Listed>> {
    let all = sqlx::query_as(
        "select id, name, account_id is not null as personal, admits_newcomers, created_at, id in (select id from enabled_organizations) as is_enabled,
             (select count(*) from members where organization_id = o.id) as members,
             array(select email from members join users u on u.id = user_id
                   where organization_id = o.id and role = 'owner' order by joined_at) as owners
         from organizations o where coalesce(id = any($1), true) order by created_at",
    );
    Ok(all.bind(ids).fetch_all(db).await?)
}

pub async fn set_admits_newcomers(db: &PgPool, id: Uuid, admits: bool) -> Result<()> {
    let mut transaction = lock(db, id).await?;
    let update = sqlx::query("update organizations set admits_newcomers = $2 where id = $1");
    update.bind(id).bind(admits).execute(&mut *transaction).await?;
    let change = Change::new(Action::OrganizationUpdated, id).after(json!({ "admits_newcomers": admits }));
    audit::commit(transaction, &Author::operator(id), change).await
}

/// Shuts its members and API keys out, or lets them in again.
pub async fn set_disabled(db: &mut PgConnection, id: Uuid, is_disabled: bool) -> Result<()> {
    let update = sqlx::query("update organizations set disabled = $2 where id = $1");
    Ok(update.bind(id).bind(is_disabled).execute(db).await.map(drop)?)
}

/// Those of an account that was just disabled that nobody can use any more, its personal one among them.
pub async fn left_without_owner(db: &mut PgConnection, account: Uuid) -> Result<Vec<Uuid>> {
    let ended = sqlx::query_scalar(
        "select organization_id from members where user_id = $1 and role = 'owner'
             and not exists (select from enabled_organizations where id = organization_id)",
    );
    Ok(ended.bind(account).fetch_all(db).await?)
}
