//! The built-in provider's refusals, which have Supabase Auth's codes and shape.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use notahuman_common::Error;

#[derive(Debug)]
pub enum AuthError {
    /// A status, Supabase's `error_code`, and a message.
    Refused(StatusCode, &'static str, &'static str),
    Other(Error),
}

impl AuthError {
    pub(crate) const WRONG_CREDENTIALS: Self =
        Self::Refused(StatusCode::BAD_REQUEST, "invalid_credentials", "Invalid login credentials");
    pub(crate) const WRONG_CURRENT_PASSWORD: Self =
        Self::Refused(StatusCode::BAD_REQUEST, "current_password_invalid", "The current password is not right.");

    pub(crate) const DISABLED: Self =
        Self::Refused(StatusCode::BAD_REQUEST, "user_banned", "This account is disabled. Ask the operator.");
    pub(crate) const SIGNUP_CLOSED: Self = Self::Refused(
        StatusCode::UNPROCESSABLE_ENTITY,
        "signup_disabled",
        "Sign-up is closed. Ask the operator for an account.",
    );

    pub fn message(&self) -> &str {
        match self {
            Self::Refused(_, _, message) => message,
            Self::Other(error) => &error.0.message,
        }
    }
}

impl<E: Into<Error>> From<E> for AuthError {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl IntoResponse for AuthError {
    fn into_response(self) -> Response {
        match self {
            Self::Refused(status, code, msg) => {
                (status, Json(serde_json::json!({ "error_code": code, "msg": msg }))).into_response()
            }
            Self::Other(error) => error.into_response(),
        }
    }
}
