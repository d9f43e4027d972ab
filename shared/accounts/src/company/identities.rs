//! Connecting company sign-in to an account that exists.

use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{Result, stores::postgres};
use notahuman_protocol::Code;

use crate::{
    Accounts, User,
    mail::Notice,
    users::{
        self,
        identities::{holder, insert},
    },
};

pub async fn connect(accounts: &Accounts, author: &Author, user: &User, subject: &str) -> Result<()> {
    let issuer = &accounts.company()?.client.issuer;
    let mut transaction = postgres::begin(&accounts.db).await?;
    // In the order of a sign-in's two locks.
    holder(&mut transaction, issuer, subject).await?;
    users::lock(&mut transaction, user.id).await?.ok_or(Code::Conflict.because("This account is disabled."))?;
    insert(&mut transaction, issuer, subject, user.id).await?;
    accounts.notify(&mut transaction, user, Notice::CompanyConnected).await?;
    audit::commit(transaction, author, Change::new(Action::AccountCompanyConnected, user.id)).await
}

/// Only an account that can still get in by its password may.
pub async fn disconnect(accounts: &Accounts, user: &User) -> Result<()> {
    if !accounts.takes_passwords {
        return Err(Code::Conflict.because("Passwords are off here, so this is your only way in.").into());
    }
    let mut transaction = postgres::begin(&accounts.db).await?;
    users::lock_with_password(&mut transaction, user.id).await?;
    sqlx::query("delete from company_identities where user_id = $1").bind(user.id).execute(&mut *transaction).await?;
    let change = Change::new(Action::AccountCompanyDisconnected, user.id);
    audit::commit(transaction, &Author::account(user.id), change).await
}
