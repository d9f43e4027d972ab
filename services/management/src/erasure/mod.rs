//! Erasing an account or an organisation. One write ends all that works, and background passes then remove its history.

pub(crate) mod export;
pub(crate) mod passes;

use notahuman_accounts::{self as accounts, User};
use notahuman_audit::{self as audit, Action, Actor, Author, Change};
use notahuman_common::Result;
use notahuman_organizations::erasure::{self as organizations, OwnedAlone};
use notahuman_protocol::Code;
use notahuman_registry::{self as registry, Registry, Write};
use tracing::instrument;
use uuid::Uuid;

/// So that the registry's lock is held for a bounded time.
const MAX_ORGANIZATIONS: usize = 10;

#[instrument(name = "erasure.organization", skip_all)]
pub async fn erase_organization(registry: &Registry, author: &Author) -> Result<()> {
    let mut write = registry.write(author).await?;
    organizations::lock_for_erasure(write.db(), author).await?;
    remove(&mut write, author.organization, None).await?;
    write.commit(Change::new(Action::OrganizationErased, author.organization)).await
}

/// Also erases its personal organisation, and any other in which it is alone.
#[instrument(name = "erasure.account", skip_all)]
pub async fn erase_account(registry: &Registry, user: &User, actor: Actor) -> Result<()> {
    let mut write = registry.write(&Author::new(user.id, actor)).await?;
    let memberships = organizations::lock_memberships(write.db(), user.id).await?;
    if memberships.is_empty() {
        return Err(Code::NotFound.because("This account is deleted already.").into());
    }
    let owned = organizations::owned_alone(write.db(), user.id).await?;
    check_none_is_orphaned(&owned)?;
    for organization in owned.iter().filter(|organization| !organization.has_other_members) {
        remove(&mut write, organization.id, None).await?;
    }
    let mut addresses = audit::erasure::former_addresses(write.db(), user.id).await?;
    addresses.push(user.email.to_lowercase());
    remove(&mut write, user.id, Some(&addresses)).await?;
    organizations::leave_all(write.db(), user.id).await?;
    accounts::erasure::erase_account(write.db(), user.id).await?;
    write.commit(Change::new(Action::AccountErased, user.id).also_in(memberships)).await
}

/// One that the operator has disabled is of no use to its members anyway, and its owner could not hand it over.
pub(crate) fn check_none_is_orphaned(owned: &[OwnedAlone]) -> Result<()> {
    let orphaned: Vec<_> =
        owned.iter().filter(|organization| organization.has_other_members && !organization.disabled).collect();
    if !orphaned.is_empty() {
        let names: Vec<_> =
            orphaned.iter().map(|organization| format!("“{}” ({})", organization.name, organization.id)).collect();
        let why = format!(
            "This account is the last owner of {}, with other members. Make another owner, or delete that first.",
            names.join(" and ")
        );
        let ids: Vec<_> = orphaned.iter().map(|organization| organization.id.to_string()).collect();
        return Err(Code::Conflict.because(why).with("organizations", ids).into());
    }
    if owned.len() > MAX_ORGANIZATIONS {
        return Err(Code::Conflict
            .because("This account is the last owner of more than 10 organisations. Delete some first.")
            .into());
    }
    Ok(())
}

/// With `addresses`, it is an account's personal organisation.
async fn remove(write: &mut Write<'_>, organization: Uuid, addresses: Option<&[String]>) -> Result<()> {
    let subjects = registry::erasure::delete_all(write, organization).await?;
    organizations::delete(write.db(), organization).await?;
    passes::schedule(write.db(), organization, &subjects, addresses).await
}
