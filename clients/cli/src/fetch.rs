//! A request that passes a gate: signed up front, or else by answering its 401.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use notahuman_protocol::{
    Code, Origin, Timestamp,
    directory::DirectoryUrl,
    httpsig::{BotSignature, Message, may_sign_up_front, sign_request},
    key::PrivateKey,
};
use reqwest::{
    Client, Request, Response, StatusCode,
    header::{HeaderMap, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE},
};

use crate::{
    Error, Identity, ProveOptions, Result,
    issuer::{client_for, parse_url, unreachable},
    prove::prove_as,
};

/// How long an origin that took no signature is sent none.
const UNSIGNED_FOR: Duration = Duration::from_secs(300);
const MAX_ORIGINS: usize = 1000;

/// Sends one request with a new [`Fetcher`]. For many, keep one.
pub async fn fetch(identity: &Identity, request: Request, options: &ProveOptions) -> Result<Response> {
    Fetcher::default().fetch(identity, request, options).await
}

/// Keeps connections, and what each origin has wanted.
#[derive(Default)]
pub struct Fetcher {
    max_wait: Duration,
    origins: Mutex<HashMap<Origin, KnownOrigin>>,
}

#[derive(Clone)]
struct KnownOrigin {
    client: Client,
    /// The issuer whose challenge it last showed.
    issuer: Option<Origin>,
    /// The directory that answered it, if the agent is not registered there.
    directory: Option<DirectoryUrl>,
    unsigned_until: Option<Instant>,
}

impl Fetcher {
    /// After a 429 or 503 that says when to come back, it sends the request again, if that is within `max_wait` of the call.
    pub fn waiting_up_to(max_wait: Duration) -> Self {
        Self { max_wait, ..Self::default() }
    }

    /// Sends `request`, signed. If a gate answers with a challenge for the request's own origin, proves it and sends
    /// the request once more, with the token. Redirects are returned and not followed.
    pub async fn fetch(&self, identity: &Identity, request: Request, options: &ProveOptions) -> Result<Response> {
        let began = Instant::now();
        loop {
            let outcome = self.attempt(identity, &request, options).await;
            match asked_wait(&outcome).filter(|wait| began.elapsed().saturating_add(*wait) <= self.max_wait) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return outcome,
            }
        }
    }

    async fn attempt(&self, identity: &Identity, request: &Request, options: &ProveOptions) -> Result<Response> {
        let (_, origin) = parse_url(request.url().as_str())?;
        let (identity, mut known) = (&*identity.current().await?, self.recall(&origin)?);
        let send = async |proof: HeaderMap| {
            let streamed =
                || Error::Request("the body is a stream, which cannot be signed or sent again; pass bytes".into());
            let mut request = request.try_clone().ok_or_else(streamed)?;
            request.headers_mut().extend(proof);
            known.client.execute(request).await.map_err(|error| unreachable(&origin, error))
        };
        let signature = sign(identity, request, &origin, &known, options)?;
        let was_signed = !signature.is_empty();
        let response = send(signature).await?;
        let offers = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let challenge =
            offers.filter_map(challenge_in).next().filter(|_| response.status() == StatusCode::UNAUTHORIZED);
        let Some(challenge) = challenge else { return Ok(response) };

        let (verification, directory) = prove_as(identity, challenge, &origin, options).await?;
        let token = verification.token.and_then(|token| HeaderValue::try_from(token).ok());
        let mut token = token.ok_or_else(|| Error::Request("the issuer gave no token that fits in a header".into()))?;
        token.set_sensitive(true);
        let answer = send(HeaderMap::from_iter([("notahuman-token".parse().expect("it is a name"), token)])).await;

        (known.issuer, known.directory) = (challenge.parse().ok(), directory);
        if was_signed && !response.headers().contains_key("accept-signature") {
            known.unsigned_until = Some(Instant::now() + UNSIGNED_FOR);
        }
        self.remember(origin, known);
        answer
    }

    fn recall(&self, origin: &Origin) -> Result<KnownOrigin> {
        if let Some(known) = self.origins.lock().expect("nothing panics under the lock").get(origin) {
            return Ok(known.clone());
        }
        let known = KnownOrigin { client: client_for(origin)?, issuer: None, directory: None, unsigned_until: None };
        self.remember(origin.clone(), known.clone());
        Ok(known)
    }

    fn remember(&self, origin: Origin, known: KnownOrigin) {
        let mut origins = self.origins.lock().expect("nothing panics under the lock");
        if origins.len() >= MAX_ORIGINS {
            origins.clear();
        }
        origins.insert(origin, known);
    }
}

/// No headers, if the request is not to be signed.
fn sign(
    identity: &Identity,
    request: &Request,
    origin: &Origin,
    known: &KnownOrigin,
    options: &ProveOptions,
) -> Result<HeaderMap> {
    let (url, headers) = (request.url(), request.headers());
    let is_wanted = known.unsigned_until.is_none_or(|until| until <= Instant::now())
        && !BotSignature::is_offered(headers)
        && may_sign_up_front(origin, url.path());
    let Some((key, directory)) = signing_key(identity, known, options)?.filter(|_| is_wanted) else {
        return Ok(HeaderMap::new());
    };
    let target = &url.query().map_or_else(|| url.path().to_owned(), |query| format!("{}?{query}", url.path()));
    let message = Message { method: request.method().as_str(), origin, target, headers };
    let body = request.body().and_then(|body| body.as_bytes());
    sign_request(&message, body, key, directory.as_ref(), Timestamp::now().seconds())
        .map_err(|why| Error::Request(why.to_string()))
}

/// Of several issuers' keys, one that the origin cannot check would only tell it who the agent is elsewhere.
fn signing_key<'a>(
    identity: &'a Identity,
    known: &KnownOrigin,
    options: &ProveOptions,
) -> Result<Option<(&'a PrivateKey, Option<DirectoryUrl>)>> {
    if let Some(directory) = &options.directory {
        return Ok(Some((identity.key_in(directory)?, Some(directory.clone()))));
    }
    let only = identity.issuers.keys().next().filter(|_| identity.issuers.len() == 1);
    let Some(issuer) = options.issuer.as_ref().or(known.issuer.as_ref()).or(only) else { return Ok(None) };
    if let Some(key) = identity.issuers.get(issuer).and_then(|registration| registration.signing_key()) {
        return Ok(Some((&key.private_key, identity.directory_url_at(issuer))));
    }
    let mut published = known.directory.iter().chain(&identity.directory_urls);
    Ok(published.find_map(|url| Some((identity.registered_key_in(url)?, Some(url.clone())))))
}

/// How long the site, or its issuer, has asked to be left alone.
fn asked_wait(outcome: &Result<Response>) -> Option<Duration> {
    let seconds = match outcome {
        Ok(response) if matches!(response.status().as_u16(), 429 | 503) => {
            response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?
        }
        Err(Error::Refused(refusal)) if refusal.code == Code::RateLimited => {
            refusal.details.as_ref().and_then(|details| details["retry_after"].as_u64()).unwrap_or(60)
        }
        Err(Error::Refused(refusal)) if refusal.code == Code::SignatureAgentUnavailable => {
            refusal.details.as_ref()?["retry_after"].as_u64()?
        }
        Err(Error::Refused(refusal)) if refusal.code == Code::ServiceUnavailable => 1,
        _ => return None,
    };
    Some(Duration::from_secs(seconds.max(1)))
}

/// The challenge's URL in a `WWW-Authenticate` value, which may offer other schemes too.
fn challenge_in(offer: &str) -> Option<&str> {
    const START: &str = "notahuman challenge=\"";
    let at = offer.to_ascii_lowercase().find(START)? + START.len();
    Some(offer[at..].split_once('"')?.0)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn urls_are_taken_as_typed() {
        for (typed, url) in [
            (" Example.com/a?b=http://c ", "https://example.com/a?b=http://c"),
            ("localhost:3000/a", "http://localhost:3000/a"),
            ("HTTP://example.com:80", "http://example.com/"),
        ] {
            assert_eq!(parse_url(typed).unwrap().0.as_str(), url);
        }
        for typed in ["", "file:///etc/hosts", "https://shop.example@other.example/"] {
            assert!(parse_url(typed).is_err(), "{typed}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_url_is_on_its_origin(typed in r"(https?:/{0,3})?[ab.:/\\@?#1]{0,12}") {
            if let Ok((url, origin)) = parse_url(&typed) {
                prop_assert_eq!(url.host_str().unwrap().trim_end_matches('.'), origin.host());
            }
        }

        #[test]
        fn the_challenge_is_found_among_other_text(before in r"\PC{0,20}", url in "[a-z:/_]{1,20}", after in r"\PC{0,20}") {
            let offer = format!("{before}, NotAHuman Challenge=\"{url}\"{after}");
            prop_assert_eq!(challenge_in(&offer), Some(&*url));
        }
    }
}
