//! Creating and changing an organisation.

use notahuman_accounts::{Accounts, User};
use notahuman_audit::{self as audit, Action, Actor, Author, Change};
use notahuman_common::{Result, limits::Limit, stores::postgres};
use notahuman_protocol::{Code, Mode, text::Name};
use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::{PgExecutor, PgPool};
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Access, Owner, Role, SignedInOwner,
    lock::lock_as_owner,
    members,
    memberships::{Organization, find, seen_as},
};

/// Each is a tenant with limits of its own, so one account may make only a few.
const MAX_CREATED: i64 = 10;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOrganization {
    pub name: Name,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OrganizationChanges {
    pub name: Option<Name>,
    /// Only an owner who has signed in with one can change this.
    pub requires_second_factor: Option<bool>,
}

/// The one that the caller acts in.
pub async fn read<R>(db: impl PgExecutor<'_>, access: &Access<R>) -> Result<Organization> {
    seen_as(db, access.user.as_ref(), access.organization, access.role).await
}

/// Refuses unless the caller is an owner of the organisation that something is to be transferred to.
pub async fn check_destination(db: &PgPool, access: &Access<SignedInOwner>, id: Uuid) -> Result<()> {
    let user = access.person()?;
    let unknown = || Code::NotFound.because("You are in no organisation with the id in `organization_id`.");
    Access::of_member(user, &find(db, user, id).await?.ok_or_else(unknown)?)?.require::<Owner>().map(drop)
}

#[instrument(name = "organizations.create", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn create(accounts: &Accounts, user: &User, new: NewOrganization) -> Result<Organization> {
    accounts.limits.by_id(Limit::OrganizationsUser, &user.id.to_string(), Mode::Live).await?;
    let mut transaction = postgres::begin(&accounts.db).await?;
    members::check_room_for(&mut transaction, user).await?;
    let insert = sqlx::query_scalar(
        "insert into organizations (name, created_by) select $1, $2
         where (select count(*) from organizations where created_by = $2) < $3 returning id",
    );
    let id = insert.bind(&new.name).bind(user.id).bind(MAX_CREATED).fetch_optional(&mut *transaction).await?;
    let id =
        id.ok_or_else(|| Code::Conflict.because("An account creates at most 10 organisations. Delete one first."))?;
    members::add(&mut transaction, id, user, Role::Owner).await?;
    let organization = seen_as(&mut *transaction, Some(user), id, Role::Owner).await?;
    let change = Change::new(Action::OrganizationCreated, id).after(json!({ "name": new.name }));
    audit::commit(transaction, &Author::new(id, Actor::User(user.id)), change).await.map(|()| organization)
}

#[instrument(name = "organizations.update", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn update(db: &PgPool, access: &Access<Owner>, changes: OrganizationChanges) -> Result<Organization> {
    let mut transaction = lock_as_owner(db, access).await?;
    let before = read(&mut *transaction, access).await?;
    // Otherwise an owner could lock everyone out, and a leaked key could let a password in.
    if changes.requires_second_factor.is_some_and(|wanted| wanted != before.requires_second_factor)
        && !access.user.as_ref().is_some_and(|user| user.has_second_factor)
    {
        return Err(Code::Forbidden
            .because("Only an owner who has signed in with a second factor can change that.")
            .into());
    }
    let update = sqlx::query(
        "update organizations set name = coalesce($2, name), requires_second_factor = coalesce($3, requires_second_factor)
         where id = $1",
    );
    update.bind(before.id).bind(changes.name).bind(changes.requires_second_factor).execute(&mut *transaction).await?;
    let after = read(&mut *transaction, access).await?;
    let change = Change::new(Action::OrganizationUpdated, after.id).between(&before.settings(), &after.settings());
    audit::commit(transaction, access, change).await.map(|()| after)
}

impl Organization {
    fn settings(&self) -> Value {
        json!({ "name": self.name, "requires_second_factor": self.requires_second_factor })
    }
}
