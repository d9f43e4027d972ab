//! Organisations as an account sees them: with its role in each.

use notahuman_accounts::User;
use notahuman_common::Result;
use notahuman_protocol::{Code, Timestamp};
use serde::Serialize;
use sqlx::{PgExecutor, PgPool};
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::Role;

#[derive(Clone, Serialize, ToSchema, sqlx::FromRow)]
pub struct Organization {
    pub id: Uuid,
    /// Another account's personal organisation has that account's address, until it is given a name.
    pub name: String,
    /// Whether it is an account's own. It then has that account's id.
    pub personal: bool,
    /// The caller's.
    pub role: Role,
    pub requires_second_factor: bool,
    /// Whether its invitations admit new people where sign-up is closed. The operator decides.
    pub admits_newcomers: bool,
    pub created_at: Timestamp,
}

/// `$1` is the account that reads, and `$role` its role.
macro_rules! select_organizations {
    ($role:literal, $rest:literal) => {
        sqlx::query_as(concat!(
            "select o.id, account_id is not null as personal, requires_second_factor, admits_newcomers, created_at,
                 coalesce((select email from users where id = account_id and id is distinct from $1 and name = 'Personal'), name) as name, ",
            $role,
            " as role from enabled_organizations o ",
            $rest
        ))
    };
}

/// The account's own first, and then by name.
#[instrument(name = "organizations.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(db: &PgPool, user: &User) -> Result<Vec<Organization>> {
    let all = select_organizations!(
        "role",
        "join members on organization_id = o.id where user_id = $1 order by o.id <> $1, name, o.id"
    );
    Ok(all.bind(user.id).fetch_all(db).await?)
}

/// `None` unless the account is a member.
#[instrument(name = "organizations.find", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn find(db: impl PgExecutor<'_>, user: &User, id: Uuid) -> Result<Option<Organization>> {
    let one = select_organizations!("role", "join members on organization_id = o.id where user_id = $1 and o.id = $2");
    Ok(one.bind(user.id).bind(id).fetch_optional(db).await?)
}

pub(crate) async fn seen_as(
    db: impl PgExecutor<'_>,
    user: Option<&User>,
    id: Uuid,
    role: Role,
) -> Result<Organization> {
    let one = select_organizations!("$3", "where o.id = $2").bind(user.map(|user| user.id)).bind(id).bind(role);
    Ok(one.fetch_optional(db).await?.ok_or(Code::NotFound)?)
}

#[instrument(name = "organizations.is_enabled", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn is_enabled(db: &PgPool, id: Uuid) -> Result<bool> {
    Ok(sqlx::query("select from enabled_organizations where id = $1").bind(id).fetch_optional(db).await?.is_some())
}
