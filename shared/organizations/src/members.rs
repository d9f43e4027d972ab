//! An organisation's people, and their roles.

use notahuman_accounts::User;
use notahuman_audit::{self as audit, Action, Actor, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::{Code, Timestamp};
use serde::Serialize;
use serde_json::json;
use sqlx::{PgConnection, PgPool};
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Role,
    lock::{Locked, lock, lock_as_owner},
};

/// Open invitations count too.
pub(crate) const MAX_MEMBERS: i64 = 2000;
const MAX_MEMBERSHIPS: i64 = 100;

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct Member {
    pub user_id: Uuid,
    pub email: String,
    pub display_name: Option<String>,
    pub role: Role,
    pub joined_at: Timestamp,
}

macro_rules! select_members {
    ($rest:literal) => {
        sqlx::query_as(concat!(
            "select user_id, email, display_name, role, joined_at from members join users on id = user_id
             where organization_id = $1 ",
            $rest
        ))
    };
}

/// By address.
#[instrument(name = "members.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(db: &PgPool, organization: Uuid) -> Result<Vec<Member>> {
    Ok(select_members!(r#"order by email collate "C""#).bind(organization).fetch_all(db).await?)
}

/// Also makes the account's other joinings wait.
pub(crate) async fn check_room_for(db: &mut PgConnection, user: &User) -> Result<()> {
    sqlx::query("select pg_advisory_xact_lock(hashtextextended($1::text, 0))").bind(user.id).execute(&mut *db).await?;
    let count = sqlx::query_scalar::<_, i64>("select count(*) from members where user_id = $1").bind(user.id);
    if count.fetch_one(db).await? >= MAX_MEMBERSHIPS {
        return Err(Code::Conflict.because("An account is in at most 100 organisations. Leave one first.").into());
    }
    Ok(())
}

pub(crate) async fn add(db: &mut PgConnection, organization: Uuid, user: &User, role: Role) -> Result<()> {
    let insert =
        sqlx::query("insert into members (organization_id, user_id, role) values ($1, $2, $3) on conflict do nothing");
    if insert.bind(organization).bind(user.id).bind(role).execute(db).await?.rows_affected() == 0 {
        return Err(Code::Conflict.because("You are a member already. An owner can change your role.").into());
    }
    Ok(())
}

#[instrument(name = "members.set_role", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn set_role(db: &PgPool, author: &Author, user: Uuid, role: Role) -> Result<Member> {
    let mut transaction = lock_as_owner(db, author).await?;
    let before = find(&mut transaction, author.organization, user).await?;
    if role < Role::Owner {
        step_down(&mut transaction, author.organization, &before).await?;
    }
    let update = sqlx::query("update members set role = $3 where organization_id = $1 and user_id = $2");
    update.bind(author.organization).bind(user).bind(role).execute(&mut *transaction).await?;
    let change =
        Change::new(Action::MemberUpdated, user).before(json!({ "role": before.role })).after(json!({ "role": role }));
    audit::commit(transaction, author, change).await.map(|()| Member { role, ..before })
}

pub async fn remove(db: &PgPool, author: &Author, user: Uuid) -> Result<()> {
    delete(lock_as_owner(db, author).await?, author, user).await
}

/// Any member may, whatever their role.
pub async fn leave(db: &PgPool, organization: Uuid, user: &User) -> Result<()> {
    delete(lock(db, organization).await?, &Author::new(organization, Actor::User(user.id)), user.id).await
}

#[instrument(name = "members.remove", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
async fn delete(mut transaction: Locked, author: &Author, user: Uuid) -> Result<()> {
    let member = find(&mut transaction, author.organization, user).await?;
    step_down(&mut transaction, author.organization, &member).await?;
    let delete = sqlx::query("delete from members where organization_id = $1 and user_id = $2");
    delete.bind(author.organization).bind(user).execute(&mut *transaction).await?;
    audit::commit(transaction, author, Change::new(Action::MemberRemoved, user).before(json!({ "role": member.role })))
        .await
}

async fn find(db: &mut PgConnection, organization: Uuid, user: Uuid) -> Result<Member> {
    Ok(select_members!("and user_id = $2")
        .bind(organization)
        .bind(user)
        .fetch_optional(db)
        .await?
        .ok_or(Code::NotFound)?)
}

/// Checks that the member need not stay an owner, and voids the invitations that they made as one.
async fn step_down(db: &mut PgConnection, organization: Uuid, member: &Member) -> Result<()> {
    if member.user_id == organization {
        return Err(Code::Conflict.because("An account stays an owner of its personal organisation.").into());
    }
    let other_owner = sqlx::query(
        "select from members join users on id = user_id
         where organization_id = $1 and user_id <> $2 and role = 'owner' and not disabled limit 1",
    );
    if other_owner.bind(organization).bind(member.user_id).fetch_optional(&mut *db).await?.is_none() {
        return Err(Code::Conflict
            .because("The last owner cannot leave or step down. Make another owner first.")
            .into());
    }
    let void = sqlx::query("delete from invitations where organization_id = $1 and invited_by = $2");
    Ok(void.bind(organization).bind(member.user_id).execute(db).await.map(drop)?)
}
