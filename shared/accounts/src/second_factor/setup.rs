//! Turning a second factor on and off. Each takes a fresh sign-in, so that a stolen session can do neither.

use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{Result, http::Call, stores::postgres};
use notahuman_protocol::{Code, Refusal, Timestamp, id, secret::Secret};
use sqlx::{PgConnection, PgExecutor, Postgres, Transaction};
use tracing::instrument;
use uuid::Uuid;

use super::{AppSetup, WRONG_CODE, recovery_hash, totp};
use crate::{
    Accounts, AuthError, User,
    mail::Notice,
    sessions::{self, Method, Session},
    users,
};

/// Replaces any set-up that was not finished.
#[instrument(name = "second_factor.begin", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn begin(accounts: &Accounts, user: &User, access_token: &Secret) -> Result<AppSetup> {
    accounts.check_just_signed_in(access_token).await?;
    let secret = totp::new_secret();
    let insert = sqlx::query(
        "insert into second_factors (user_id, secret, begun_by) select user_id, $2, id from sessions where access_hash = $1
         on conflict (user_id) do update set secret = $2, begun_by = excluded.begun_by where second_factors.last_step is null",
    );
    if insert.bind(access_token.hash()).bind(secret).execute(&accounts.db).await?.rows_affected() == 0 {
        return Err(Code::Conflict.because("This account has a second factor already. Turn that off first.").into());
    }
    Ok(totp::app_setup(&secret, &accounts.issuer, &user.email))
}

/// The set-up that this session began.
pub async fn begun(accounts: &Accounts, user: &User, access_token: &Secret) -> Result<AppSetup> {
    let (secret, _) = unfinished(&accounts.db, access_token).await?;
    Ok(totp::app_setup(&secret, &accounts.issuer, &user.email))
}

/// There is an hour to install an app in.
async fn unfinished(db: impl PgExecutor<'_>, access_token: &Secret) -> Result<(Vec<u8>, Option<Method>)> {
    let begun = sqlx::query_as(
        "select secret, method from second_factors f join sessions s on (s.user_id, s.id) = (f.user_id, begun_by)
         where access_hash = $1 and last_step is null and signed_in_at > now() - interval '1 hour'",
    );
    let none = Code::Conflict.because("This session is setting up no second factor. Begin again.");
    Ok(begun.bind(access_token.hash()).fetch_optional(db).await?.ok_or(none)?)
}

/// Turns it on. Every session ends, and this gives a new one, with the recovery codes.
#[instrument(name = "second_factor.finish", skip_all)]
pub async fn finish(
    accounts: &Accounts,
    call: &Call,
    user: &User,
    access_token: &Secret,
    code: &str,
) -> Result<(Session, Vec<String>), AuthError> {
    let mut transaction = lock(accounts, user).await?;
    let (secret, method) = unfinished(&mut *transaction, access_token).await?;
    let step = totp::step_of(&secret, &totp::as_typed(code), Timestamp::now().seconds()).ok_or(WRONG_CODE)?;
    // The secret again, which another tab may just have replaced.
    let turn_on = sqlx::query("update second_factors set last_step = $2, secret = $3 where user_id = $1");
    turn_on.bind(user.id).bind(step).bind(secret).execute(&mut *transaction).await?;
    let codes = new_recovery_codes(&mut transaction, user.id).await?;
    sessions::end_all(&mut transaction, user.id, None).await?;
    accounts.notify(&mut transaction, user, Notice::SecondFactorAdded).await?;
    let (method, change) = (method.unwrap_or(Method::Password), Change::new(Action::AccountSecondFactorAdded, user.id));
    Ok((sessions::open_past_second_factor(transaction, call, user, method, Some(change)).await?, codes))
}

pub async fn replace_recovery_codes(accounts: &Accounts, user: &User, access_token: &Secret) -> Result<Vec<String>> {
    accounts.check_just_signed_in(access_token).await?;
    let mut transaction = lock(accounts, user).await?;
    let codes = new_recovery_codes(&mut transaction, user.id).await?;
    let change = Change::new(Action::AccountRecoveryCodesReplaced, user.id);
    audit::commit(transaction, &Author::account(user.id), change).await.map(|()| codes)
}

/// Each has 80 random bits, so a plain hash is enough.
async fn new_recovery_codes(db: &mut PgConnection, account: Uuid) -> Result<Vec<String>> {
    let codes: Vec<_> = (0..10).map(|_| [4; 4].map(|length| id::random("", length)).join("-")).collect();
    let hashes: Vec<_> = codes.iter().map(|code| recovery_hash(account, &totp::as_typed(code)).to_vec()).collect();
    let store =
        sqlx::query("update second_factors set recovery_hashes = $2 where user_id = $1 and last_step is not null");
    if store.bind(account).bind(hashes).execute(db).await?.rows_affected() == 0 {
        Err(has_none().into())
    } else {
        Ok(codes)
    }
}

pub async fn recovery_codes_left(accounts: &Accounts, user: &User) -> Result<i32> {
    let left = sqlx::query_scalar("select cardinality(recovery_hashes) from second_factors where user_id = $1");
    Ok(left.bind(user.id).fetch_optional(&accounts.db).await?.unwrap_or(0))
}

pub async fn remove(accounts: &Accounts, user: &User, access_token: &Secret) -> Result<()> {
    accounts.check_just_signed_in(access_token).await?;
    delete(accounts, user, &Author::account(user.id)).await
}

/// On the operator's word.
pub async fn remove_lost(accounts: &Accounts, user: &User) -> Result<()> {
    delete(accounts, user, &Author::operator(user.id)).await
}

#[instrument(name = "second_factor.remove", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
async fn delete(accounts: &Accounts, user: &User, author: &Author) -> Result<()> {
    let mut transaction = lock(accounts, user).await?;
    let delete = sqlx::query(
        "with lowered as (update sessions set passed_second_factor = false where user_id = $1),
         partial as (delete from partial_sign_ins where user_id = $1)
         delete from second_factors where user_id = $1 and last_step is not null",
    );
    if delete.bind(user.id).execute(&mut *transaction).await?.rows_affected() == 0 {
        return Err(has_none().into());
    }
    accounts.notify(&mut transaction, user, Notice::SecondFactorRemoved).await?;
    audit::commit(transaction, author, Change::new(Action::AccountSecondFactorRemoved, user.id)).await
}

async fn lock(accounts: &Accounts, user: &User) -> Result<Transaction<'static, Postgres>> {
    let mut transaction = postgres::begin(&accounts.db).await?;
    users::lock(&mut transaction, user.id).await?;
    Ok(transaction)
}

fn has_none() -> Refusal {
    Code::Conflict.because("This account has no second factor.")
}
