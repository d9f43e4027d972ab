//! Which account each of the provider's subjects leads to.

use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{Result, stores::postgres};
use notahuman_protocol::Code;
use sqlx::PgConnection;
use uuid::Uuid;

use super::Issuer;
use crate::{Accounts, User, mail::Notice, users};

/// Also makes another sign-in by this subject wait, so that two first ones make one account.
pub(super) async fn holder(db: &mut PgConnection, issuer: &Issuer, subject: &str) -> Result<Option<Uuid>> {
    sqlx::query("select pg_advisory_xact_lock(hashtextextended($1, 1))").bind(subject).execute(&mut *db).await?;
    let holder = sqlx::query_scalar("select user_id from company_identities where issuer = $1 and subject = $2");
    Ok(holder.bind(issuer.as_str()).bind(subject).fetch_optional(db).await?)
}

/// Replaces the subject that the account had at this issuer.
pub(crate) async fn insert(db: &mut PgConnection, issuer: &Issuer, subject: &str, account: Uuid) -> Result<()> {
    if holder(db, issuer, subject).await?.is_some_and(|holder| holder != account) {
        let why = "That company sign-in leads to another account. Delete that account first, if it is not needed.";
        return Err(Code::Conflict.because(why).into());
    }
    let insert = sqlx::query(
        "insert into company_identities (issuer, subject, user_id) values ($1, $2, $3)
         on conflict (user_id, issuer) do update set subject = $2",
    );
    Ok(insert.bind(issuer.as_str()).bind(subject).bind(account).execute(db).await.map(drop)?)
}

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
