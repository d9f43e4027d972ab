//! A second factor: an authenticator app, and recovery codes. This is the step of signing in that asks for one.

mod setup;
mod totp;

use axum::http::StatusCode;
use notahuman_common::{Result, http::Call, limits::Limit, stores::postgres};
use notahuman_protocol::{
    Code, Mode, Timestamp,
    secret::{Hash, Secret, sha256},
};
use sqlx::{PgConnection, PgExecutor};
use tracing::instrument;
use uuid::Uuid;

pub use setup::{begin, begun, finish, recovery_codes_left, remove, remove_lost, replace_recovery_codes};
pub use totp::AppSetup;

use crate::{
    Accounts, AuthError, User,
    sessions::{self, Method, PARTIAL_PREFIX, PARTIAL_TTL, Session},
    sign_ins, users,
};

const WRONG_CODE: AuthError = AuthError::Refused(
    StatusCode::UNPROCESSABLE_ENTITY,
    "mfa_verification_failed",
    "That code is wrong or has been used. Wait for the app's next one, and check its clock.",
);

/// Whether this is the token of a sign-in that still lacks its code.
pub fn is_awaited(token: &Secret) -> bool {
    token.expose().starts_with(PARTIAL_PREFIX)
}

/// The account of the request's session, or of such a sign-in, which has no right to anything but its code's check.
pub async fn caller(accounts: &Accounts, call: &Call) -> Result<User> {
    match call.bearer() {
        Ok(token) if is_awaited(&token) => {
            accounts.limits.by_network(Limit::ManagementNetwork, &call.network).await?;
            partial_sign_in(&accounts.db, &token).await.map(|(user, _)| user)
        }
        bearer => accounts.authenticate(call, bearer).await,
    }
}

async fn partial_sign_in(db: impl PgExecutor<'_>, token: &Secret) -> Result<(User, Method)> {
    let found = sqlx::query_as(
        "select id, email, method from partial_sign_ins p join users on id = user_id
         where hash = $1 and p.created_at > now() - make_interval(secs => $2) and not disabled",
    );
    let found = found.bind(token.hash()).bind(PARTIAL_TTL).fetch_optional(db).await?;
    let (id, email, method) = found.ok_or(Code::InvalidSession.because("That took too long. Sign in again."))?;
    Ok((User { id, email, has_second_factor: true }, method))
}

/// Turns a partial sign-in into a session, for a code of the app's or a recovery code.
#[instrument(name = "second_factor.pass", skip_all)]
pub async fn pass(accounts: &Accounts, call: &Call, token: &Secret, code: &str) -> Result<Session, AuthError> {
    accounts.limits.by_network(Limit::AuthNetwork, &call.network).await?;
    let (user, method) = partial_sign_in(&accounts.db, token).await?;
    // By account, as whoever guesses has the password and may have many networks. It is counted first and given back,
    // so that guesses made all at once cannot pass the limit.
    accounts.limits.by_id(Limit::SigninCodes, &user.id.to_string(), Mode::Live).await?;
    let mut transaction = postgres::begin(&accounts.db).await?;
    users::lock(&mut transaction, user.id).await?;
    partial_sign_in(&mut *transaction, token).await?;
    if !use_code(&mut transaction, user.id, &totp::as_typed(code)).await? {
        sign_ins::commit_failure(transaction, user.id, &call.network).await?;
        return Err(WRONG_CODE);
    }
    sqlx::query("delete from partial_sign_ins where hash = $1").bind(token.hash()).execute(&mut *transaction).await?;
    accounts.limits.refund(Limit::SigninCodes, &user.id.to_string()).await?;
    Ok(sessions::open_past_second_factor(transaction, call, &user, method, None).await?)
}

async fn use_code(db: &mut PgConnection, account: Uuid, code: &str) -> Result<bool> {
    let secret = sqlx::query_scalar("select secret from second_factors where user_id = $1").bind(account);
    let secret: Option<Vec<u8>> = secret.fetch_optional(&mut *db).await?;
    let step = secret.and_then(|secret| totp::step_of(&secret, code, Timestamp::now().seconds()));
    let spend = sqlx::query(
        "update second_factors set last_step = coalesce($2, last_step), recovery_hashes = array_remove(recovery_hashes, $3)
         where user_id = $1 and (last_step < $2 or $3 = any(recovery_hashes))",
    );
    Ok(spend.bind(account).bind(step).bind(recovery_hash(account, code)).execute(db).await?.rows_affected() == 1)
}

fn recovery_hash(account: Uuid, code: &str) -> Hash {
    sha256(format!("{account}:{code}"))
}
