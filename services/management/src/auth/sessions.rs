//! Sessions: an access token for an hour and a refresh token for one use, both stored as hashes.

use axum::http::StatusCode;
use notahuman_common::{
    Core, Result,
    accounts::{ACCESS_TOKEN_TTL, User},
    http::Network,
};
use notahuman_protocol::{Timestamp, secret::Secret};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::AuthError;

/// A session that is not refreshed for this long ends.
pub const IDLE_DAYS: i32 = 30;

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
#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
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

/// Opens a session, unless the password has changed from the one whose hash was checked.
pub(super) async fn open(
    core: &Core,
    user: User,
    network: &Network,
    checked_hash: Option<&str>,
) -> Result<Session, AuthError> {
    let tokens = tokens();
    let opened = sqlx::query(
        "with account as (select id from users where id = $1 and password_hash = coalesce($2, password_hash) for share),
         known as (insert into known_networks select id, $3 from account on conflict do nothing),
         swept as (delete from sessions where user_id = (select id from account) and issued_at < now() - make_interval(days => $6))
         insert into sessions (user_id, access_hash, refresh_hash) select id, $4, $5 from account",
    );
    let opened = opened.bind(user.id).bind(checked_hash).bind(network.to_string());
    match opened.bind(tokens.0.hash()).bind(tokens.1.hash()).bind(IDLE_DAYS).execute(&core.db).await?.rows_affected() {
        0 => Err(AuthError::WRONG_CREDENTIALS),
        _ => Ok(session(tokens, user)),
    }
}

/// Replaces both tokens of a session.
pub async fn refresh(core: &Core, refresh_token: &Secret) -> Result<Session, AuthError> {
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
        .fetch_optional(&core.db);
    let why = "The refresh token is unknown or used. Sign in again.";
    Ok(session(tokens, user.await?.ok_or(AuthError::Refused(StatusCode::BAD_REQUEST, "refresh_token_not_found", why))?))
}

pub async fn sign_out(core: &Core, user: &User, access_token: &Secret, scope: Scope) -> Result<()> {
    let end = sqlx::query("delete from sessions where user_id = $1 and case when access_hash = $2 then $3 else $4 end");
    end.bind(user.id)
        .bind(access_token.hash())
        .bind(scope != Scope::Others)
        .bind(scope != Scope::Local)
        .execute(&core.db)
        .await?;
    Ok(())
}
