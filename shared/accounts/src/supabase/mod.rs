//! Supabase Auth as the judge of access tokens.

mod client;

pub use client::{Client, REFUSED, Tokens};
use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use notahuman_common::{Error, Result};
use notahuman_protocol::{Code, Timestamp, secret::Secret};
use serde::Deserialize;
use tracing::instrument;
use uuid::Uuid;

use crate::User;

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
    factors: Option<Vec<Factor>>,
}

#[derive(Deserialize)]
pub struct Factor {
    pub id: Uuid,
    pub factor_type: FactorType,
    pub friendly_name: Option<String>,
    status: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FactorType {
    Totp,
    Phone,
    /// Such as a security key, which answers only to the site that enrolled it.
    #[serde(other)]
    Other,
}

/// A session that Supabase accepts.
pub struct SupabaseSession {
    pub user: User,
    /// The user's second factors, unless the session has passed one. Supabase leaves it to us to insist on that.
    pub awaited_factors: Vec<Factor>,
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
    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method, format!("{}/auth/v1{path}", self.url))
    }

    fn unavailable(cause: reqwest::Error) -> Error {
        Error::unavailable("supabase", format_args!("{:#}", anyhow::Error::from(cause)))
    }

    pub(crate) async fn user(&self, access_token: &Secret) -> Result<User> {
        let session = self.session(access_token).await?;
        if !session.awaited_factors.is_empty() {
            let why = "This user has a second factor, and the session has not passed it. Verify one with Supabase.";
            return Err(Code::InvalidSession.because(why).with("reason", "insufficient_aal").into());
        }
        Ok(session.user)
    }

    #[instrument(name = "supabase.user", skip_all, fields(otel.kind = "client", http.request.method = "GET"))]
    pub async fn session(&self, access_token: &Secret) -> Result<SupabaseSession> {
        let request = self.request(Method::GET, "/user").bearer_auth(access_token.expose());
        let response = request.send().await.map_err(Self::unavailable)?;
        // Supabase says 403 for a token that is expired, signed out, or of a deleted user.
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(Code::InvalidSession.into());
        }
        let user: Answer =
            response.error_for_status().map_err(Self::unavailable)?.json().await.map_err(Self::unavailable)?;
        if user.banned_until.is_some_and(|until| until > Timestamp::now()) || user.is_anonymous == Some(true) {
            return Err(Code::InvalidSession.into());
        }
        let has_second_factor = has_second_factor(access_token);
        let mut awaited_factors = user.factors.filter(|_| !has_second_factor).unwrap_or_default();
        awaited_factors.retain(|factor| factor.status == "verified");
        let user = User { id: user.id, email: user.email.unwrap_or_default(), has_second_factor };
        Ok(SupabaseSession { user, awaited_factors })
    }
}

/// Reads the token's claims without checking its signature, so call it only once Supabase has accepted the token.
fn has_second_factor(access_token: &Secret) -> bool {
    let claims = jsonwebtoken::dangerous::insecure_decode_claims::<serde_json::Value>(access_token.expose());
    claims.is_ok_and(|claims| claims["aal"] == "aal2")
}

/// In Unix seconds, or 0. A refresh keeps the times in `amr`. The same warning holds.
pub(crate) fn signed_in_at(access_token: &Secret) -> i64 {
    let claims = jsonwebtoken::dangerous::insecure_decode_claims::<serde_json::Value>(access_token.expose());
    let claims = claims.unwrap_or_default();
    claims["amr"].as_array().into_iter().flatten().filter_map(|method| method["timestamp"].as_i64()).max().unwrap_or(0)
}
