//! Whose a resource is: the controller's account's, or an organisation's in which that account is an editor.

use notahuman_accounts::{User, users};
use notahuman_organizations::{Role, memberships};
use sqlx::PgPool;
use uuid::Uuid;

use crate::failure::{Failure, Result};

pub async fn active_account(db: &PgPool, name: &str) -> Result<User> {
    let unusable = |why: &str| Failure::new("AccountUnusable", format!("The controller's account: {why}"));
    let account = users::find_approved(db, name).await.map_err(|error| unusable(&error.0.message))?;
    if users::is_enabled(db, account.id).await? { Ok(account) } else { Err(unusable("It is disabled.")) }
}

/// The organisation with this id or name. It is asked for on every pass, so that removing the account ends its rights.
pub async fn organization(db: &PgPool, account: &User, named: &str) -> Result<Uuid> {
    let mut found = memberships::list(db, account).await?;
    let named = named.trim().to_lowercase();
    // An id comes first, as any organisation can take another's id for its name.
    match named.parse::<Uuid>() {
        Ok(id) => found.retain(|organization| organization.id == id),
        Err(_) => found.retain(|organization| organization.name.to_lowercase() == named),
    }
    let why = match &found[..] {
        [one] if one.role >= Role::Editor => return Ok(one.id),
        [] | [_] => {
            format!("The controller's account, {}, is not an editor of it. Invite that account.", account.email)
        }
        _ => "Several organisations have this name. Use its id.".to_owned(),
    };
    Err(Failure::new(ORGANIZATION_UNUSABLE, format!("spec.organization: {why}")))
}

pub const ORGANIZATION_UNUSABLE: &str = "OrganizationUnusable";
