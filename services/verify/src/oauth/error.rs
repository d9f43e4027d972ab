//! Errors as RFC 6749 section 5.2 has them.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use notahuman_common::Error;
use notahuman_protocol::{Code, Refusal};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct OauthError {
    /// Such as `invalid_client`.
    error: &'static str,
    error_description: String,
    /// The cause, as the rest of the API names it.
    code: Code,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Value>,
}

impl OauthError {
    pub fn new(error: &'static str, Refusal { code, message, details }: Refusal) -> Self {
        // The RFC allows only these characters, and a message may name a field that the client sent.
        let allowed = |c| if matches!(c, ' '..='~') && !matches!(c, '"' | '\\') { c } else { '\'' };
        Self { error, error_description: message.chars().map(allowed).collect(), code, details }
    }

    /// Whatever is wrong with a client's credentials is `invalid_client`, unless they could not be checked.
    pub fn of_client(Error(refusal): Error) -> Self {
        let is_trouble = refusal.code.is_server_failure() || refusal.code == Code::RateLimited;
        if is_trouble { refusal.into() } else { Self::new("invalid_client", refusal) }
    }

    fn status(&self) -> StatusCode {
        match self.error {
            "invalid_client" => StatusCode::UNAUTHORIZED,
            "invalid_request" | "temporarily_unavailable" | "server_error" => {
                StatusCode::from_u16(self.code.status()).unwrap_or_default()
            }
            _ => StatusCode::BAD_REQUEST,
        }
    }
}

impl<E: Into<Error>> From<E> for OauthError {
    fn from(error: E) -> Self {
        let Error(refusal) = error.into();
        let name = match refusal.code {
            Code::RateLimited | Code::ServiceUnavailable => "temporarily_unavailable",
            Code::InternalError => "server_error",
            Code::AgentNotAllowed => "unauthorized_client",
            Code::OriginNotAllowed => "invalid_target",
            _ => "invalid_request",
        };
        Self::new(name, refusal)
    }
}

impl IntoResponse for OauthError {
    fn into_response(self) -> Response {
        let (status, code) = (self.status(), self.code);
        let exact_wait = self.details.as_ref().and_then(|details| details["retry_after"].as_u64());
        let mut response = Error::respond_with(code, Json(self));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        if let Some(seconds) = exact_wait {
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
        // Only introspection has credentials in a header. A challenge elsewhere makes clients drop the description.
        if let header::Entry::Occupied(mut challenge) = headers.entry(header::WWW_AUTHENTICATE) {
            challenge.insert(HeaderValue::from_static(r#"Basic realm="notahuman""#));
        }
        response
    }
}

/// Gives OAuth's shape to an error that no handler made, such as that of a request which was shed.
pub fn shape_oauth_errors(uri: &Uri, mut response: Response) -> Response {
    if !uri.path().starts_with("/oauth/") {
        return response;
    }
    let Some(error) = response.extensions_mut().remove::<Error>() else { return response };
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response.map(|_| Json(OauthError::from(error)).into_response().into_body())
}
