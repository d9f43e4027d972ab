//! The links in mail: asking for one, and using it. Each is a secret that works once, and is stored as a hash.

mod ask;
mod redeem;

use axum::http::StatusCode;
use notahuman_common::{Result, http::Call, limits::Limit};
use notahuman_protocol::secret::Secret;
use serde::{Deserialize, Serialize};
use sqlx::PgExecutor;
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

pub use ask::{SignUp, change_address, recover, resend, sign_up};
pub use redeem::{confirm_change, confirm_sign_up, reset_password};

use crate::{Accounts, AuthError};

/// The page that every link leads to.
const PAGE: &str = "/confirm";

const GONE: AuthError = AuthError::Refused(
    StatusCode::FORBIDDEN,
    "otp_expired",
    "This link has been used or has expired. Ask for a new one.",
);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[schema(as = LinkType)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Purpose {
    #[serde(alias = "email")]
    Signup,
    Recovery,
    EmailChange,
}

impl std::fmt::Display for Purpose {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(sqlx::FromRow)]
pub struct Link {
    pub purpose: Purpose,
    /// Where it was sent.
    pub email: String,
    user_id: Option<Uuid>,
    password_hash: Option<String>,
    is_invited: bool,
}

/// Changes nothing.
pub async fn read(accounts: &Accounts, call: &Call, token: &Secret) -> Result<Link, AuthError> {
    accounts.limits.by_network(Limit::ManagementNetwork, &call.network).await?;
    find(&accounts.db, token).await
}

#[instrument(name = "links.find", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
async fn find(db: impl PgExecutor<'_>, token: &Secret) -> Result<Link, AuthError> {
    let link = sqlx::query_as(
        "select purpose, email, user_id, password_hash, is_invited from mail_links where hash = $1 and expires_at > now()",
    );
    link.bind(token.hash()).fetch_optional(db).await?.ok_or(GONE)
}
