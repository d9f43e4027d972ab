//! A signed-in account.

use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

/// A signed-in account. As a handler's argument, it applies the management limits and checks the bearer token.
#[derive(Debug, Clone, Serialize, ToSchema, sqlx::FromRow)]
pub struct User {
    pub id: Uuid,
    pub email: String,
    /// Whether this session has passed a second factor.
    #[serde(skip)]
    #[sqlx(default)]
    pub has_second_factor: bool,
}

/// A user, as Supabase's clients read one.
#[derive(Serialize, ToSchema)]
pub struct AuthUser {
    pub id: Uuid,
    pub email: String,
    /// Only in the answer to a change of address, which waits for its link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_email: Option<String>,
    /// Absent without a second factor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub factors: Vec<AuthFactor>,
}

#[derive(Serialize, ToSchema)]
pub struct AuthFactor {
    /// An account has one factor, which has the account's id.
    id: Uuid,
    factor_type: &'static str,
    status: &'static str,
}

impl From<User> for AuthUser {
    fn from(User { id, email, has_second_factor }: User) -> Self {
        let factor = has_second_factor.then_some(AuthFactor { id, factor_type: "totp", status: "verified" });
        Self { id, email, new_email: None, factors: factor.into_iter().collect() }
    }
}

impl User {
    pub(crate) fn new(id: Uuid, email: impl Into<String>) -> Self {
        Self { id, email: email.into(), has_second_factor: false }
    }
}
