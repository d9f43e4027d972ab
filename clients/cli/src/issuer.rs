//! HTTP calls to one issuer.

use std::time::Duration;

use notahuman_protocol::{
    Origin, Timestamp,
    challenge::Challenge,
    directory::{Directory, DirectoryUrl, MEDIA_TYPE},
    error::ErrorBody,
    id::ChallengeId,
    key::PublicKey,
};
use reqwest::{Client, Method, RequestBuilder, StatusCode, Url, header::ACCEPT};
use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(15);
/// An issuer may be a stranger's.
const MAX_ANSWER: usize = 1 << 20;

/// It follows no redirect, so what is meant for `origin` goes nowhere else.
pub(crate) fn client_for(origin: &Origin) -> Result<Client> {
    let mut client = Client::builder()
        .user_agent(concat!("notahuman/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(TIMEOUT);
    if origin.scheme() == "http" {
        // Loading the system's certificates would take longer than the whole proof.
        client = client.tls_certs_only([]);
    }
    client.build().map_err(|error| unreachable(origin, error))
}

pub(crate) fn unreachable(origin: &Origin, error: reqwest::Error) -> Error {
    // A URL may hold a challenge's id, which is a credential.
    Error::Unreachable { issuer: origin.to_string(), source: error.without_url() }
}

pub struct Issuer {
    pub origin: Origin,
    client: Client,
}

impl Issuer {
    pub fn new(origin: Origin) -> Result<Self> {
        Ok(Self { client: client_for(&origin)?, origin })
    }

    /// A request to `path`, under `/api/v1`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/api/v1{path}", self.origin)).timeout(TIMEOUT)
    }

    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let (status, body) = self.read(request).await?;
        let answer = match status.is_success() {
            true => serde_json::from_slice(&body).map(Ok),
            false => serde_json::from_slice(&body).map(|ErrorBody { error }| Err(error.into())),
        };
        answer.map_err(|_| self.not_an_issuer(status))?
    }

    /// Whether `directory`, which is this issuer's, has `key` now.
    pub(crate) async fn publishes(&self, directory: &DirectoryUrl, key: &PublicKey) -> Result<bool> {
        let request = self.client.get(directory.location()).timeout(TIMEOUT);
        match self.read(request.header(ACCEPT, MEDIA_TYPE)).await? {
            (StatusCode::NOT_FOUND, _) => Ok(false),
            (status, body) => match (Directory::parse(&body), serde_json::from_slice(&body)) {
                (Ok(keys), _) => Ok(keys.find(&key.thumbprint(), Timestamp::now().seconds()).is_ok()),
                (_, Ok(ErrorBody { error })) => Err(error.into()),
                _ => Err(self.not_an_issuer(status)),
            },
        }
    }

    async fn read(&self, request: RequestBuilder) -> Result<(StatusCode, Vec<u8>)> {
        let unreachable = |error| unreachable(&self.origin, error);
        let (mut response, mut body) = (request.send().await.map_err(unreachable)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend(chunk);
            if body.len() > MAX_ANSWER {
                return Err(self.not_an_issuer(response.status()));
            }
        }
        Ok((response.status(), body))
    }

    fn not_an_issuer(&self, status: StatusCode) -> Error {
        Error::NotAnIssuer { issuer: self.origin.to_string(), status: status.as_u16() }
    }

    pub async fn challenge(&self, id: &ChallengeId) -> Result<Challenge> {
        let challenge = self.send(self.request(Method::GET, &format!("/challenges/{id}"))).await?;
        self.check_own(&challenge, id)?;
        Ok(challenge)
    }

    /// Otherwise one issuer could pass on another's challenge, and use the signature there.
    pub(crate) fn check_own(&self, challenge: &Challenge, id: &ChallengeId) -> Result<()> {
        if challenge.issuer != self.origin.as_str() || challenge.challenge_id != *id {
            let claimed = challenge.issuer.escape_debug();
            return Err(Error::Unsafe(format!(
                "{} answered with a challenge of {claimed}; use the issuer's public URL",
                self.origin
            )));
        }
        let lines = [&challenge.nonce, &challenge.origin, &challenge.action].into_iter().chain(&challenge.intent);
        if lines.flat_map(|line| line.chars()).any(char::is_control) {
            return Err(Error::Unsafe(
                "the challenge has control characters, which could forge lines of the base".into(),
            ));
        }
        Ok(())
    }
}

/// A URL as people type it, and its origin. Without a scheme it is https, or http on this machine.
pub fn parse_url(text: &str) -> Result<(Url, Origin)> {
    let invalid = || Error::Request("expected a URL such as https://example.com/path, with no user or password".into());
    let text = text.trim();
    let origin: Origin = text.parse().map_err(|_| invalid())?;
    let as_typed = Url::parse(text).ok().filter(|url| url.scheme() == origin.scheme());
    let url = as_typed.or_else(|| Url::parse(&format!("{}://{text}", origin.scheme())).ok());
    // What is signed for must be where the request goes, however oddly the text is written.
    let url = url.filter(|url| url.as_str().parse::<Origin>().is_ok_and(|actual| actual == origin));
    Ok((url.ok_or_else(invalid)?, origin))
}
