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

impl User {
    pub(crate) fn new(id: Uuid, email: impl Into<String>) -> Self {
        Self { id, email: email.into(), has_second_factor: false }
    }
}
