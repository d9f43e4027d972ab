//! An account's sessions, as it sees them.

use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::{Code, Timestamp, secret::Secret};
use serde::Serialize;
use serde_json::json;
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{IDLE_DAYS, Method};
use crate::{Accounts, User};

/// What a sign-in recorded is null in a session from before that was kept.
#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct ListedSession {
    pub id: Uuid,
    /// Whether it is the one that asks.
    pub current: bool,
    pub signed_in_at: Option<Timestamp>,
    /// A session in use is refreshed each hour.
    pub refreshed_at: Timestamp,
    pub method: Option<Method>,
    pub network: Option<String>,
    pub user_agent: Option<String>,
}

impl ListedSession {
    /// Such as "Firefox on Linux". Each browser also claims to be those after it in the list.
    pub fn client(&self) -> String {
        const BROWSERS: [(&str, &str); 6] = [
            ("Edg/", "Edge"),
            ("OPR/", "Opera"),
            ("Firefox/", "Firefox"),
            ("CriOS/", "Chrome"),
            ("Chrome/", "Chrome"),
            ("Safari/", "Safari"),
        ];
        const SYSTEMS: [(&str, &str); 6] = [
            ("Android", "Android"),
            ("like Mac OS", "iOS"),
            ("Mac OS", "macOS"),
            ("Windows", "Windows"),
            ("CrOS", "ChromeOS"),
            ("Linux", "Linux"),
        ];
        let text = self.user_agent.as_deref().unwrap_or_default();
        let first = |names: [(&str, &'static str); 6]| {
            names.into_iter().find(|(mark, _)| text.contains(mark)).map(|(_, name)| name)
        };
        match first(BROWSERS).zip(first(SYSTEMS)) {
            Some((browser, system)) => format!("{browser} on {system}"),
            None => text.split_whitespace().next().unwrap_or("Unknown").to_owned(),
        }
    }
}

/// The one with `access_token` first, and then the latest in use.
#[instrument(name = "sessions.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(accounts: &Accounts, user: &User, access_token: &Secret) -> Result<Vec<ListedSession>> {
    let all = sqlx::query_as(
        "select id, access_hash = $2 as current, signed_in_at, issued_at as refreshed_at, method, network, user_agent
         from sessions where user_id = $1 and issued_at > now() - make_interval(days => $3) order by 2 desc, issued_at desc",
    );
    Ok(all.bind(user.id).bind(access_token.hash()).bind(IDLE_DAYS).fetch_all(&accounts.db).await?)
}

#[instrument(name = "sessions.end", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn end(accounts: &Accounts, user: &User, id: Uuid) -> Result<()> {
    let mut transaction = accounts.db.begin().await?;
    let end = sqlx::query("delete from sessions where user_id = $1 and id = $2").bind(user.id).bind(id);
    if end.execute(&mut *transaction).await?.rows_affected() == 0 {
        return Err(Code::NotFound.into());
    }
    let change = Change::new(Action::AccountSignedOut, user.id).after(json!({ "session_id": id }));
    audit::commit(transaction, &Author::account(user.id), change).await
}
