//! Sessions: an access token for an hour and a refresh token for one use, both stored as hashes.

use axum::http::StatusCode;
use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{Result, network::Network, stores::postgres::delete_in_batches};
use notahuman_protocol::{Code, Timestamp, secret::Secret};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::instrument;
use utoipa::ToSchema;

use crate::{Accounts, AuthError, User, sign_ins};

/// In seconds.
pub const ACCESS_TOKEN_TTL: i32 = 3600;
/// A session that is not refreshed for this long ends.
pub const IDLE_DAYS: i32 = 30;
/// For one account. One more than this ends the one that was used longest ago.
const MAX_SESSIONS: i64 = 500;
const MAX_KNOWN_NETWORKS: i64 = 100;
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
    pub user: User,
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
    Session { access_token, token_type: "bearer", expires_in: ACCESS_TOKEN_TTL, expires_at, refresh_token, user }
}

/// Opens a session, unless the password has changed from the one whose hash was checked. With no hash it is a
/// sign-up's, which has its audit entry already.
#[instrument(name = "sessions.open", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn open(
    accounts: &Accounts,
    user: User,
    network: &Network,
    checked_hash: Option<&str>,
) -> Result<Session, AuthError> {
    let tokens = tokens();
    let opened = sqlx::query(
        "with account as (select id from users where id = $1 and password_hash = coalesce($2, password_hash) for share),
         known as (
             insert into known_networks (user_id, network) select id, $3 from account
             on conflict (user_id, network) do update set last_seen_at = now()
         )
         insert into sessions (user_id, access_hash, refresh_hash, signed_in_at) select id, $4, $5, now() from account",
    );
    let opened = opened.bind(user.id).bind(checked_hash).bind(network.to_string());
    let mut transaction = accounts.db.begin().await?;
    if opened.bind(tokens.0.hash()).bind(tokens.1.hash()).execute(&mut *transaction).await?.rows_affected() == 0 {
        return Err(AuthError::WRONG_CREDENTIALS);
    }
    let change = sign_ins::change(Action::AccountSignedIn, user.id, network);
    match checked_hash {
        Some(_) => audit::commit(transaction, &Author::account(user.id), change).await?,
        None => transaction.commit().await?,
    }
    drop_oldest(accounts, &user).await?;
    Ok(session(tokens, user))
}

/// Rows that are locked are passed over, so that two sign-ins, or a sign-in and a sign-out, cannot deadlock.
async fn drop_oldest(accounts: &Accounts, user: &User) -> Result<()> {
    let delete = sqlx::query(
        "with sessions_over as (
             select id from sessions
             where id in (select id from sessions where user_id = $1 order by issued_at desc offset $2)
             for update skip locked
         ), networks_over as (
             select network from known_networks where user_id = $1
             and network in (select network from known_networks where user_id = $1 order by last_seen_at desc offset $3)
             for update skip locked
         ), ended as (delete from sessions where id in (select id from sessions_over))
         delete from known_networks where user_id = $1 and network in (select network from networks_over)",
    );
    delete.bind(user.id).bind(MAX_SESSIONS).bind(MAX_KNOWN_NETWORKS).execute(&accounts.db).await?;
    Ok(())
}

#[instrument(name = "sessions.user", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn user(accounts: &Accounts, access_token: &Secret) -> Result<User> {
    let user = sqlx::query_as(
        "select users.id, email from sessions join users on users.id = user_id
         where access_hash = $1 and issued_at > now() - make_interval(secs => $2) and not disabled",
    );
    let user = user.bind(access_token.hash()).bind(ACCESS_TOKEN_TTL).fetch_optional(&accounts.db);
    Ok(user.await?.ok_or(Code::InvalidSession)?)
}

/// Replaces both tokens of a session.
#[instrument(name = "sessions.refresh", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn refresh(accounts: &Accounts, refresh_token: &Secret) -> Result<Session, AuthError> {
    let tokens = tokens();
    let renewed = sqlx::query_as(
        "update sessions set access_hash = $2, refresh_hash = $3, issued_at = now() from users
         where refresh_hash = $1 and users.id = user_id and not disabled and issued_at > now() - make_interval(days => $4)
         returning users.id, email",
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

/// Whether the password was typed for this session in the last five minutes. A refresh does not count.
#[instrument(name = "sessions.has_just_signed_in", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn has_just_signed_in(accounts: &Accounts, access_token: &Secret) -> Result<bool> {
    let is_recent = sqlx::query_scalar(
        "select exists (select from sessions where access_hash = $1 and signed_in_at > now() - interval '5 minutes')",
    );
    Ok(is_recent.bind(access_token.hash()).fetch_one(&accounts.db).await?)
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

/// Deletes the sessions that have ended, and the networks that are long unused.
pub async fn sweep(accounts: &Accounts) -> Result<()> {
    delete_in_batches(&accounts.db, "sessions", &format!("issued_at < now() - interval '{IDLE_DAYS} days'")).await?;
    let unseen = format!("last_seen_at < now() - interval '{NETWORK_DAYS} days'");
    Ok(delete_in_batches(&accounts.db, "known_networks", &unseen).await?)
}
