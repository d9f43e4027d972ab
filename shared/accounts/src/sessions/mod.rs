//! Sessions: an access token for an hour and a refresh token for one use, both stored as hashes.

pub mod list;
mod open;

use axum::http::StatusCode;
use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{Result, stores::postgres::delete_in_batches};
use notahuman_protocol::{
    Code, Timestamp,
    secret::{Hash, Secret},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{PgConnection, PgExecutor};
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

pub use open::Method;
pub(crate) use open::{PARTIAL_PREFIX, PARTIAL_TTL, open, open_past_second_factor};

use crate::{Accounts, AuthError, AuthUser, User, mail, supabase};

/// In seconds.
pub const ACCESS_TOKEN_TTL: i32 = 3600;
const JUST_NOW: i32 = 300;
/// A session that is not refreshed for this long ends.
pub const IDLE_DAYS: i32 = 30;
/// How long a network that an account has signed in from is remembered.
const NETWORK_DAYS: i32 = 365;

#[derive(Serialize, ToSchema)]
pub struct Session {
    pub access_token: Secret,
    pub token_type: &'static str,
    pub expires_in: i32,
    /// Unix seconds.
    pub expires_at: i64,
    /// Works once.
    pub refresh_token: Secret,
    pub user: AuthUser,
}

/// Which of the account's sessions a sign-out ends.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    #[default]
    Global,
    Local,
    Others,
}

fn tokens() -> (Secret, Secret) {
    (Secret::random("access_"), Secret::random("refresh_"))
}

fn session((access_token, refresh_token): (Secret, Secret), user: User) -> Session {
    let expires_at = Timestamp::now().seconds() + i64::from(ACCESS_TOKEN_TTL);
    Session {
        access_token,
        token_type: "bearer",
        expires_in: ACCESS_TOKEN_TTL,
        expires_at,
        refresh_token,
        user: user.into(),
    }
}

#[instrument(name = "sessions.user", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn user(db: impl PgExecutor<'_>, access_token: &Secret) -> Result<User> {
    if access_token.expose().starts_with(PARTIAL_PREFIX) {
        let why = "This account has a second factor, and the sign-in has not passed it. Verify a code first.";
        return Err(Code::InvalidSession.because(why).with("reason", "insufficient_aal").into());
    }
    let user = sqlx::query_as(
        "select users.id, email, passed_second_factor as has_second_factor from sessions join users on users.id = user_id
         where access_hash = $1 and issued_at > now() - make_interval(secs => $2) and not disabled",
    );
    let user = user.bind(access_token.hash()).bind(ACCESS_TOKEN_TTL).fetch_optional(db);
    Ok(user.await?.ok_or(Code::InvalidSession)?)
}

/// Replaces both tokens of a session.
#[instrument(name = "sessions.refresh", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn refresh(accounts: &Accounts, refresh_token: &Secret) -> Result<Session, AuthError> {
    let tokens = tokens();
    let renewed = sqlx::query_as(
        "update sessions set access_hash = $2, refresh_hash = $3, issued_at = now() from users
         where refresh_hash = $1 and users.id = user_id and not disabled and issued_at > now() - make_interval(days => $4)
         returning users.id, email, passed_second_factor as has_second_factor",
    );
    let user = renewed
        .bind(refresh_token.hash())
        .bind(tokens.0.hash())
        .bind(tokens.1.hash())
        .bind(IDLE_DAYS)
        .fetch_optional(&accounts.db);
    let why = "The refresh token is unknown or used. Sign in again.";
    Ok(session(tokens, user.await?.ok_or(AuthError::Refused(StatusCode::BAD_REQUEST, "refresh_token_not_found", why))?))
}

impl Accounts {
    /// Whether this session, which has been authenticated, signed in within the last five minutes. A refresh does not count.
    #[instrument(name = "sessions.has_just_signed_in", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
    pub async fn has_just_signed_in(&self, access_token: &Secret) -> Result<bool> {
        if self.supabase.is_some() {
            return Ok(supabase::signed_in_at(access_token) > Timestamp::now().seconds() - i64::from(JUST_NOW));
        }
        let is_recent = sqlx::query_scalar(
            "select exists (select from sessions where access_hash = $1 and signed_in_at > now() - make_interval(secs => $2))",
        );
        Ok(is_recent.bind(access_token.hash()).bind(JUST_NOW).fetch_one(&self.db).await?)
    }

    /// For what a stolen session must not be enough for.
    pub async fn check_just_signed_in(&self, access_token: &Secret) -> Result<()> {
        if self.has_just_signed_in(access_token).await? {
            return Ok(());
        }
        let why = "This takes a sign-in within the last five minutes. Sign in again, and repeat it.";
        Err(Code::Forbidden.because(why).with("reason", "sign_in_again").into())
    }
}

/// Ends the account's sessions and partial sign-ins, but for the session whose access token has the hash `keep`.
///
/// Lock the account first, so that this sees the session of a sign-in that was under way.
pub(crate) async fn end_all(db: &mut PgConnection, account: Uuid, keep: Option<Hash>) -> Result<()> {
    let end = sqlx::query(
        "with partial as (delete from partial_sign_ins where user_id = $1)
         delete from sessions where user_id = $1 and access_hash is distinct from $2",
    );
    Ok(end.bind(account).bind(keep).execute(db).await.map(drop)?)
}

#[instrument(name = "sessions.sign_out", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn sign_out(accounts: &Accounts, user: &User, access_token: &Secret, scope: Scope) -> Result<()> {
    let end = sqlx::query("delete from sessions where user_id = $1 and case when access_hash = $2 then $3 else $4 end");
    let mut transaction = accounts.db.begin().await?;
    end.bind(user.id)
        .bind(access_token.hash())
        .bind(scope != Scope::Others)
        .bind(scope != Scope::Local)
        .execute(&mut *transaction)
        .await?;
    let change = Change::new(Action::AccountSignedOut, user.id).after(json!({ "scope": scope }));
    audit::commit(transaction, &Author::account(user.id), change).await
}

/// Deletes the sessions, links and mail that have ended, and the networks that are long unused.
pub async fn sweep(accounts: &Accounts) -> Result<()> {
    delete_in_batches(&accounts.db, "sessions", &format!("issued_at < now() - interval '{IDLE_DAYS} days'")).await?;
    let too_slow = format!("created_at < now() - interval '{PARTIAL_TTL} seconds'");
    delete_in_batches(&accounts.db, "partial_sign_ins", &too_slow).await?;
    delete_in_batches(&accounts.db, "mail_links", "expires_at < now()").await?;
    mail::queue::sweep(&accounts.db).await?;
    let unseen = format!("last_seen_at < now() - interval '{NETWORK_DAYS} days'");
    Ok(delete_in_batches(&accounts.db, "known_networks", &unseen).await?)
}
