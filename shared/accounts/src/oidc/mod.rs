//! OpenID Connect's authorization code flow, with PKCE.
//!
//! Nothing is cached: sign-ins are few, and so a provider's new key or endpoint is in use at once.

mod id_token;

use std::{
    str::FromStr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Context, ensure};
use notahuman_common::{Error, Result, fair::Shares, http::Call, outbound::read_body};
use notahuman_protocol::{
    Origin,
    key::base64url,
    secret::{Secret, is_same, sha256},
};
use reqwest::RequestBuilder;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tracing::instrument;
use url::{Host, Url, form_urlencoded};

pub(crate) use id_token::Claims;
use id_token::Expected;

use crate::supabase::REFUSED;

const CALLBACK: &str = "/signin/company/callback";
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER: usize = 256_000;
static WAITING: LazyLock<Arc<Shares>> = LazyLock::new(|| Shares::new(128, 25));

/// The value of `OIDC_ISSUER`, with no trailing slash.
#[derive(Clone)]
pub struct Issuer(String);

impl FromStr for Issuer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let url = Url::parse(text).ok().filter(is_secure).context("expected an https:// URL")?;
        ensure!(
            url.query().is_none() && url.fragment().is_none() && url.password().is_none(),
            "it can have only a host and a path"
        );
        let issuer = url.as_str().trim_end_matches('/').trim_end_matches("/.well-known/openid-configuration");
        Ok(Self(issuer.to_owned()))
    }
}

impl Issuer {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn is_secure(url: &Url) -> bool {
    url.as_str().parse().is_ok_and(|origin: Origin| origin.scheme() == "https" || origin.is_loopback())
}

/// One sign-in. The browser keeps its secret, from which the state, the nonce and PKCE's verifier all come.
pub struct Attempt(pub Secret);

impl Attempt {
    fn derive(&self, what: &str) -> String {
        base64url(sha256(format!("{what}:{}", self.0.expose())))
    }

    pub fn has_state(&self, state: &str) -> bool {
        is_same(&self.derive("state"), state)
    }
}

pub struct Company {
    pub client: Client,
    /// Their verified addresses are admitted where sign-up is closed.
    pub domains: Vec<Host>,
}

pub struct Client {
    http: reqwest::Client,
    pub issuer: Issuer,
    id: String,
    secret: Option<Secret>,
    redirect_uri: String,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    jwks_uri: Url,
    userinfo_endpoint: Option<Url>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: Secret,
    access_token: Secret,
}

#[derive(Deserialize)]
struct Keys {
    keys: Vec<Value>,
}

impl Client {
    pub fn new(issuer: Issuer, id: String, secret: Option<Secret>, public_url: &Origin) -> anyhow::Result<Self> {
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT).build()?;
        Ok(Self { http, issuer, id, secret, redirect_uri: format!("{public_url}{CALLBACK}") })
    }

    /// Where the browser is sent. With `asks_again`, the provider's own session is not enough.
    pub(crate) async fn authorization_url(&self, call: &Call, attempt: &Attempt, asks_again: bool) -> Result<Url> {
        let mut url = self.discover(call).await?.authorization_endpoint;
        url.query_pairs_mut().extend_pairs(asks_again.then_some(("prompt", "login"))).extend_pairs([
            ("response_type", "code"),
            ("scope", "openid email profile"),
            ("client_id", &self.id),
            ("redirect_uri", &self.redirect_uri),
            ("state", &attempt.derive("state")),
            ("nonce", &attempt.derive("nonce")),
            ("code_challenge", &base64url(sha256(attempt.derive("verifier")))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// Who the provider says that `code` stands for.
    pub(crate) async fn redeem(&self, call: &Call, attempt: &Attempt, code: &str) -> Result<Claims> {
        let metadata = self.discover(call).await?;
        let (tokens, Keys { keys }): (Tokens, _) = tokio::try_join!(
            ask(self.token_request(&metadata, attempt, code)),
            ask(self.http.get(metadata.jwks_uri.clone()))
        )?;
        let expected = Expected { issuer: &metadata.issuer, client_id: &self.id, nonce: &attempt.derive("nonce") };
        let claims = id_token::check(tokens.id_token.expose(), &keys, &expected)
            .map_err(|why| REFUSED.because(format!("The provider's ID token {why}, so you are not signed in.")))?;
        let Some(endpoint) =
            metadata.userinfo_endpoint.filter(|_| claims.email.is_none() || claims.email_verified.is_null())
        else {
            return Ok(claims);
        };
        let fuller: Claims = ask(self.http.get(endpoint).bearer_auth(tokens.access_token.expose())).await?;
        if fuller.sub != claims.sub {
            return Err(REFUSED.because("The provider answered for two different people. Tell the operator.").into());
        }
        Ok(if fuller.email.is_some() { fuller } else { claims })
    }

    fn token_request(&self, metadata: &Metadata, attempt: &Attempt, code: &str) -> RequestBuilder {
        let mut request = self.http.post(metadata.token_endpoint.clone());
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect_uri),
            ("code_verifier", &attempt.derive("verifier")),
        ]);
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        match &self.secret {
            Some(secret) if methods.is_none_or(|methods| methods.iter().any(|name| name == "client_secret_basic")) => {
                let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encoded(&self.id), Some(encoded(secret.expose())));
            }
            secret => {
                form.append_pair("client_id", &self.id);
                form.extend_pairs(secret.as_ref().map(|secret| ("client_secret", secret.expose())));
            }
        }
        request.header("content-type", "application/x-www-form-urlencoded").body(form.finish())
    }

    async fn discover(&self, call: &Call) -> Result<Metadata> {
        if !call.wait_in(&WAITING, 3 * TIMEOUT) {
            return Err(Error::unavailable("oidc", "too many requests are waiting for it"));
        }
        let metadata: Metadata =
            ask(self.http.get(format!("{}/.well-known/openid-configuration", self.issuer.0))).await?;
        if metadata.issuer.trim_end_matches('/') != self.issuer.0 {
            return Err(Error::unavailable(
                "oidc",
                format_args!("set NOTAHUMAN_OIDC_ISSUER to {}, as it calls itself", metadata.issuer),
            ));
        }
        let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint, &metadata.jwks_uri];
        if !endpoints.into_iter().chain(&metadata.userinfo_endpoint).all(is_secure) {
            return Err(Error::unavailable("oidc", "it has an endpoint without HTTPS"));
        }
        Ok(metadata)
    }
}

#[instrument(name = "oidc.call", skip_all, fields(otel.kind = "client"))]
async fn ask<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let unavailable =
        |cause: reqwest::Error| Error::unavailable("oidc", format_args!("{:#}", anyhow::Error::from(cause)));
    let mut response = request.header("accept", "application/json").send().await.map_err(unavailable)?;
    let body = read_body(&mut response, MAX_ANSWER).await.map_err(|why| Error::unavailable("oidc", why))?;
    if response.status().is_success() {
        // The parser's own error is not logged, as it may quote a token.
        return serde_json::from_slice(&body)
            .map_err(|_| Error::unavailable("oidc", "its answer has an unexpected shape"));
    }
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    Err(match answer["error"].as_str() {
        Some("invalid_grant") => {
            REFUSED.because("The provider refused the code, which works once. Sign in again.").into()
        }
        error => Error::unavailable(
            "oidc",
            format_args!("it answered {} {:.60}", response.status(), error.unwrap_or_default()),
        ),
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::Issuer;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn an_issuer_is_the_same_however_it_is_pasted_and_needs_https(
            host in r"[a-z]{1,8}\.example",
            path in "(/[A-Za-z]{1,8}){0,2}",
            end in r"|/|/\.well-known/openid-configuration",
        ) {
            let typed = format!("HTTPS://{}{path}{end}", host.to_uppercase());
            prop_assert_eq!(typed.parse::<Issuer>().unwrap().0, format!("https://{host}{path}"));
            prop_assert!(typed.replace("HTTPS:", "http:").parse::<Issuer>().is_err());
        }
    }
}
