//! Supabase Auth as the judge of access tokens.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use notahuman_protocol::{Code, Timestamp, secret::Secret};
use serde::Deserialize;
use uuid::Uuid;

use super::User;
use crate::{
    Error, Result,
    telemetry::{Peer, Traced},
};

pub struct Supabase {
    client: reqwest::Client,
    url: String,
}

#[derive(Deserialize)]
struct Answer {
    id: Uuid,
    email: Option<String>,
    banned_until: Option<Timestamp>,
    is_anonymous: Option<bool>,
}

impl Supabase {
    pub fn new(url: &str, api_key: &str) -> anyhow::Result<Self> {
        let mut api_key = HeaderValue::try_from(api_key)?;
        api_key.set_sensitive(true);
        let client = reqwest::Client::builder()
            .default_headers(HeaderMap::from_iter([(header::HeaderName::from_static("apikey"), api_key)]))
            .redirect(reqwest::redirect::Policy::none())
            .timeout(Duration::from_secs(2))
            .build()?;
        Ok(Self { client, url: url.trim_end_matches('/').to_owned() })
    }

    /// A request to `path`, under `/auth/v1`.
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method, format!("{}/auth/v1{path}", self.url))
    }

    pub fn unavailable(cause: reqwest::Error) -> Error {
        Error::unavailable("supabase", format_args!("{:#}", anyhow::Error::from(cause)))
    }

    pub(super) async fn user(&self, access_token: &Secret) -> Result<User> {
        let request = self.request(Method::GET, "/user").bearer_auth(access_token.expose());
        let response = request.send().traced(Peer::Http, "supabase.user").await.map_err(Self::unavailable)?;
        // Supabase says 403 for a token that is expired, signed out, or of a deleted user.
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(Code::InvalidSession.into());
        }
        let user: Answer =
            response.error_for_status().map_err(Self::unavailable)?.json().await.map_err(Self::unavailable)?;
        if user.banned_until.is_some_and(|until| until > Timestamp::now()) || user.is_anonymous == Some(true) {
            return Err(Code::InvalidSession.into());
        }
        Ok(User { id: user.id, email: user.email.unwrap_or_default() })
    }
}
