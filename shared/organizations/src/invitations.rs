//! Invitations. Each is a link that the account with one address can use once.

use notahuman_accounts::{User, users};
use notahuman_audit::{self as audit, Action, Actor, Author, Change};
use notahuman_common::{Result, stores::postgres::delete_in_batches};
use notahuman_protocol::{Code, Origin, Timestamp, secret::Secret};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{PgExecutor, PgPool};
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Access, Role, SignedInOwner,
    lock::{lock, lock_as_owner},
    members::{self, MAX_MEMBERS},
    memberships::{self, Organization},
};

const DAYS: i32 = 7;

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct Invitation {
    pub id: Uuid,
    pub organization_id: Uuid,
    pub email: String,
    pub role: Role,
    pub invited_by: Uuid,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewInvitation {
    pub email: String,
    pub role: Role,
}

#[derive(Serialize, ToSchema)]
pub struct CreatedInvitation {
    pub invitation: Invitation,
    pub token: Secret,
    /// The page at which it is accepted. Send this to the person.
    pub url: String,
}

/// An invitation that can be used, and what it is to.
pub struct Offer {
    pub invitation: Invitation,
    pub organization: Organization,
}

impl Offer {
    /// The address that may have a new account on the strength of this, where sign-up is closed.
    pub fn newcomer(&self) -> Option<&str> {
        self.organization.admits_newcomers.then_some(&self.invitation.email)
    }
}

impl Invitation {
    fn terms(&self) -> serde_json::Value {
        json!({ "email": self.email, "role": self.role })
    }
}

/// Those that are open, newest first.
#[instrument(name = "invitations.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(db: &PgPool, organization: Uuid) -> Result<Vec<Invitation>> {
    let open = sqlx::query_as(
        "select * from invitations where organization_id = $1 and expires_at > now() order by created_at desc",
    );
    Ok(open.bind(organization).fetch_all(db).await?)
}

/// Replaces any earlier invitation to the same address.
#[instrument(name = "invitations.create", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn create(
    db: &PgPool,
    issuer: &Origin,
    access: &Access<SignedInOwner>,
    new: NewInvitation,
) -> Result<CreatedInvitation> {
    let (email, token, organization) =
        (users::new_address(&new.email)?, Secret::random("invite_"), access.organization);
    let mut transaction = lock_as_owner(db, access).await?;
    let member =
        sqlx::query("select from members join users on id = user_id where organization_id = $1 and email = $2");
    if member.bind(organization).bind(&email).fetch_optional(&mut *transaction).await?.is_some() {
        return Err(Code::Conflict.because(format!("{email} is a member already. Change their role instead.")).into());
    }
    let replace =
        sqlx::query("delete from invitations where organization_id = $1 and (email = $2 or expires_at <= now())");
    replace.bind(organization).bind(&email).execute(&mut *transaction).await?;
    let insert = sqlx::query_as(
        "insert into invitations (organization_id, email, role, hash, invited_by, expires_at)
         select $1, $2, $3, $4, $5, now() + make_interval(days => $6)
         where (select count(*) from members where organization_id = $1)
             + (select count(*) from invitations where organization_id = $1) < $7
         returning *",
    );
    let insert = insert.bind(organization).bind(email).bind(new.role).bind(token.hash()).bind(access.person()?.id);
    let invitation: Invitation =
        insert.bind(DAYS).bind(MAX_MEMBERS).fetch_optional(&mut *transaction).await?.ok_or_else(|| {
            Code::Conflict.because("An organisation has at most 2,000 members and open invitations. Remove some first.")
        })?;
    audit::commit(transaction, access, Change::new(Action::InvitationCreated, invitation.id).after(invitation.terms()))
        .await?;
    Ok(CreatedInvitation { url: format!("{issuer}/invitation?token={}", token.expose()), invitation, token })
}

#[instrument(name = "invitations.delete", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn delete(db: &PgPool, author: &Author, id: Uuid) -> Result<()> {
    let mut transaction = lock_as_owner(db, author).await?;
    let delete = sqlx::query_as("delete from invitations where organization_id = $1 and id = $2 returning *");
    let deleted: Option<Invitation> =
        delete.bind(author.organization).bind(id).fetch_optional(&mut *transaction).await?;
    let change = Change::new(Action::InvitationDeleted, id).before(deleted.ok_or(Code::NotFound)?.terms());
    audit::commit(transaction, author, change).await
}

/// Changes nothing. The caller has charged the network.
#[instrument(name = "invitations.read", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn read(db: &PgPool, token: &Secret) -> Result<Offer> {
    let invitation = open(db, token).await?;
    let organization = memberships::seen_as(db, None, invitation.organization_id, invitation.role).await?;
    Ok(Offer { invitation, organization })
}

async fn open(db: impl PgExecutor<'_>, token: &Secret) -> Result<Invitation> {
    let open = sqlx::query_as(
        "select i.* from invitations i join enabled_organizations o on o.id = organization_id join users u on u.id = invited_by
         where hash = $1 and expires_at > now() and not u.disabled",
    );
    Ok(open.bind(token.hash()).fetch_optional(db).await?.ok_or(Code::InvitationInvalid)?)
}

#[instrument(name = "invitations.accept", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn accept(db: &PgPool, user: &User, token: &Secret) -> Result<Organization> {
    let mut transaction = lock(db, open(db, token).await?.organization_id).await?;
    // Again under the lock: it may have been used or voided since.
    let Invitation { id, organization_id, email, role, invited_by, .. } = open(&mut *transaction, token).await?;
    if email != user.email.to_lowercase() {
        let why = format!("This invitation is for {email}. Sign in with that address, or ask for one for yours.");
        return Err(Code::Forbidden.because(why).into());
    }
    members::check_room_for(&mut transaction, user).await?;
    members::add(&mut transaction, organization_id, user, role).await?;
    sqlx::query("delete from invitations where id = $1").bind(id).execute(&mut *transaction).await?;
    let organization = memberships::seen_as(&mut *transaction, Some(user), organization_id, role).await?;
    let change = Change::new(Action::MemberJoined, user.id).after(json!({ "role": role, "invited_by": invited_by }));
    audit::commit(transaction, &Author::new(organization_id, Actor::User(user.id)), change).await.map(|()| organization)
}

pub async fn sweep(db: &PgPool) -> Result<()> {
    Ok(delete_in_batches(db, "invitations", "expires_at < now()").await?)
}
