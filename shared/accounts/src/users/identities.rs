//! Which account each of a provider's subjects leads to.

use notahuman_common::Result;
use notahuman_protocol::Code;
use sqlx::PgConnection;
use uuid::Uuid;

use crate::oidc::Issuer;

/// Also makes another sign-in by this subject wait, so that two first ones make one account.
pub(crate) async fn holder(db: &mut PgConnection, issuer: &Issuer, subject: &str) -> Result<Option<Uuid>> {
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
