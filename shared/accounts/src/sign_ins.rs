//! The audit entries of sign-ins, which go in the account's personal organisation.

use notahuman_audit::{self as audit, Action, Actor, Author, Change};
use notahuman_common::{Result, network::Network};
use serde_json::json;
use sqlx::{Postgres, Transaction};
use uuid::Uuid;

use crate::Accounts;

pub(crate) fn change(action: Action, account: Uuid, network: &Network) -> Change {
    Change::new(action, account).after(json!({ "network": network.to_string() }))
}

/// For what Supabase has done, and so has no transaction here.
pub async fn record(accounts: &Accounts, action: Action, account: Uuid, network: &Network) -> Result<()> {
    audit::commit(accounts.db.begin().await?, &Author::account(account), change(action, account, network)).await
}

/// The limits on failures bound these entries. An address that has no account has no log.
pub(crate) async fn record_failure(accounts: &Accounts, email: &str, network: &Network) -> Result<()> {
    // Waiting for the disk would show which addresses have accounts.
    let mut transaction = accounts.db.begin_with("begin; set local synchronous_commit = off").await?;
    let account = sqlx::query_scalar(match accounts.supabase {
        Some(_) => "select id from users where email = $1 and password_hash is null",
        None => "select id from users where email = $1 and password_hash is not null",
    });
    let Some(account) = account.bind(email).fetch_optional(&mut *transaction).await? else { return Ok(()) };
    commit_failure(transaction, account, network).await
}

pub(crate) async fn commit_failure(
    transaction: Transaction<'_, Postgres>,
    account: Uuid,
    network: &Network,
) -> Result<()> {
    let author = Author::new(account, Actor::Anonymous);
    audit::commit(transaction, &author, change(Action::AccountSignInFailed, account, network)).await
}
