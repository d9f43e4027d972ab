//! The last step of every kind of sign-in.

use axum::http::header;
use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::{Result, http::Call};
use notahuman_protocol::{Code, Timestamp, secret::Secret};
use serde::Serialize;
use serde_json::json;
use sqlx::{PgConnection, Postgres, Transaction};
use tracing::instrument;
use utoipa::ToSchema;

use super::{Session, session, tokens};
use crate::User;

/// For one account. One more than this ends the one that was used longest ago.
const MAX_SESSIONS: i64 = 500;
const MAX_KNOWN_NETWORKS: i64 = 100;
const MAX_USER_AGENT: usize = 200;
/// Begins the token of a sign-in that still lacks its code.
pub(crate) const PARTIAL_PREFIX: &str = "partial_";
/// In seconds.
pub(crate) const PARTIAL_TTL: i32 = 600;

/// What a sign-in showed first.
#[derive(Clone, Copy, Serialize, ToSchema, sqlx::Type)]
#[schema(as = SignInMethod)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Method {
    Password,
    Link,
    Company,
}

/// Opens a session, or a partial sign-in if the account has a second factor, and commits. The transaction has locked or
/// made the account. `change` is its audit entry, if it did more than sign in.
#[instrument(name = "sessions.open", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn open(
    mut transaction: Transaction<'_, Postgres>,
    call: &Call,
    user: User,
    method: Method,
    change: Option<Change>,
) -> Result<Session> {
    let (session, change) = match insert(&mut transaction, call, &user, method, false).await? {
        Some(session) => (session, change.or_else(|| Some(signed_in(call, &user, method)))),
        None => (insert_partial(&mut transaction, &user, method).await?, change),
    };
    match change {
        Some(change) => audit::commit(transaction, &Author::account(user.id), change).await?,
        None => transaction.commit().await?,
    }
    Ok(session)
}

/// The same, once a code has passed.
pub(crate) async fn open_past_second_factor(
    mut transaction: Transaction<'_, Postgres>,
    call: &Call,
    user: &User,
    method: Method,
    change: Option<Change>,
) -> Result<Session> {
    let session = insert(&mut transaction, call, user, method, true).await?.ok_or(Code::InternalError)?;
    let change = change.unwrap_or_else(|| signed_in(call, user, method));
    audit::commit(transaction, &Author::account(user.id), change).await.map(|()| session)
}

fn signed_in(call: &Call, user: &User, method: Method) -> Change {
    Change::new(Action::AccountSignedIn, user.id)
        .after(json!({ "network": call.network.to_string(), "method": method }))
}

/// `None` if the trigger `require_second_factor` refuses it.
async fn insert(
    db: &mut PgConnection,
    call: &Call,
    user: &User,
    method: Method,
    has_second_factor: bool,
) -> Result<Option<Session>> {
    let tokens = tokens();
    let user_agent = call.header(header::USER_AGENT).map(|text| &text[..text.floor_char_boundary(MAX_USER_AGENT)]);
    let insert = sqlx::query(
        "with opened as (
             insert into sessions (user_id, access_hash, refresh_hash, signed_in_at, method, network, user_agent, passed_second_factor)
             values ($1, $2, $3, now(), $4, $5, $6, $7) returning user_id, network
         )
         insert into known_networks (user_id, network) select user_id, network from opened
         on conflict (user_id, network) do update set last_seen_at = now()",
    );
    let insert = insert.bind(user.id).bind(tokens.0.hash()).bind(tokens.1.hash()).bind(method);
    let insert = insert.bind(call.network.to_string()).bind(user_agent).bind(has_second_factor);
    if insert.execute(&mut *db).await?.rows_affected() == 0 {
        return Ok(None);
    }
    drop_oldest(db, user).await?;
    Ok(Some(session(tokens, User { has_second_factor, ..user.clone() })))
}

/// It has a session's shape, for Supabase's clients. Its refresh token is stored nowhere.
async fn insert_partial(db: &mut PgConnection, user: &User, method: Method) -> Result<Session> {
    let access_token = Secret::random(PARTIAL_PREFIX);
    let insert = sqlx::query("insert into partial_sign_ins (hash, user_id, method) values ($1, $2, $3)");
    insert.bind(access_token.hash()).bind(user.id).bind(method).execute(db).await?;
    Ok(Session {
        access_token,
        expires_in: PARTIAL_TTL,
        expires_at: Timestamp::now().seconds() + i64::from(PARTIAL_TTL),
        ..session(tokens(), User { has_second_factor: true, ..user.clone() })
    })
}

/// Rows that are locked are passed over, so that two sign-ins, or a sign-in and a sign-out, cannot deadlock.
async fn drop_oldest(db: &mut PgConnection, user: &User) -> Result<()> {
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
    delete.bind(user.id).bind(MAX_SESSIONS).bind(MAX_KNOWN_NETWORKS).execute(db).await?;
    Ok(())
}
