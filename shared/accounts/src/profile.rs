//! What an account says of itself.

use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{Result, http::present};
use notahuman_protocol::text::{Label, non_empty};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::instrument;
use utoipa::ToSchema;

use crate::{Accounts, User};

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct Profile {
    pub display_name: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ProfileChanges {
    #[serde(default, deserialize_with = "present")]
    pub display_name: Option<Option<Label>>,
}

#[instrument(name = "profile.read", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn read(accounts: &Accounts, user: &User) -> Result<Profile> {
    Ok(sqlx::query_as("select display_name from users where id = $1").bind(user.id).fetch_one(&accounts.db).await?)
}

#[instrument(name = "profile.update", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn update(accounts: &Accounts, user: &User, changes: ProfileChanges) -> Result<Profile> {
    let Some(name) = changes.display_name else { return read(accounts, user).await };
    let update = sqlx::query_as("update users set display_name = $2 where id = $1 returning display_name");
    let (before, mut transaction) = (read(accounts, user).await?, accounts.db.begin().await?);
    let after: Profile = update.bind(user.id).bind(non_empty(name)).fetch_one(&mut *transaction).await?;
    let change = Change::new(Action::AccountUpdated, user.id).between(&json!(before), &json!(after));
    audit::commit(transaction, &Author::account(user.id), change).await.map(|()| after)
}
