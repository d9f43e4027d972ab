//! A platform's keys, by OpenID discovery.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use notahuman_common::{
    Error, Result,
    fair::{FairCache, Shares, Tenant, Turns},
    http::Call,
    limits::{Limit, Limits},
    outbound::{self, Outbound, describe, read_body},
};
use notahuman_protocol::Code;
use notahuman_registry::trusts::{Conditions, KeySet, NewTrust, UnverifiedToken, normalise_issuer};
use serde_json::Value;
use tracing::instrument;
use url::Url;

const FRESH_FOR: Duration = Duration::from_secs(600);
/// How long the last keys are used while the platform does not answer.
const STALE_FOR: Duration = Duration::from_secs(3600);
/// The least time between two fetches from one issuer, however many tokens name a key that it lacks.
const RETRY_AFTER: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 64_000;
const MAX_CACHE_BYTES: usize = 8 << 20;
const MAX_WAITING: usize = 2048;

pub struct Discovery {
    outbound: Outbound,
    cache: FairCache<Arc<Fetched>>,
    /// A fleet that starts at once waits for one fetch.
    fetchers: Turns<String>,
    waiting: Arc<Shares>,
}

struct Fetched {
    tried_at: Instant,
    /// Why the last try failed.
    failure: Option<String>,
    last_good: Option<(Instant, Arc<KeySet>)>,
}

impl Fetched {
    /// `None` if it is time to fetch again.
    fn answer(&self, token: &UnverifiedToken<'_>) -> Option<Result<Arc<KeySet>>> {
        let fresh = self.keys_for(token, FRESH_FOR).map(Ok);
        fresh.or_else(|| (self.tried_at.elapsed() < RETRY_AFTER).then(|| self.best_answer(token)))
    }

    fn best_answer(&self, token: &UnverifiedToken<'_>) -> Result<Arc<KeySet>> {
        match (&self.failure, &self.last_good) {
            (None, Some((_, keys))) => Ok(keys.clone()),
            (failure, _) => self.keys_for(token, STALE_FOR).ok_or_else(|| {
                let why = failure.as_deref().unwrap_or_default();
                let message = format!("The keys of the issuer {} could not be fetched: {why}.", token.issuer);
                Code::SignatureAgentUnavailable.because(message).into()
            }),
        }
    }

    fn keys_for(&self, token: &UnverifiedToken<'_>, max_age: Duration) -> Option<Arc<KeySet>> {
        let (fetched_at, keys) = self.last_good.as_ref()?;
        (fetched_at.elapsed() < max_age && token.has_key_in(keys)).then(|| keys.clone())
    }
}

impl Discovery {
    pub fn new(outbound: Outbound) -> Self {
        let (cache, waiting) = (FairCache::new(MAX_CACHE_BYTES), Shares::new(MAX_WAITING, 25));
        Self { outbound, cache, fetchers: Turns::new(1), waiting }
    }

    /// Also refuses a trust whose keys the guards would never let us fetch. It makes no connection.
    pub fn check(&self, new: NewTrust) -> Result<Conditions> {
        let conditions = new.check()?;
        if conditions.jwks.is_none()
            && let Err(why) = self.request(&conditions.issuer)
        {
            return Err(Code::ValidationFailed
                .at("issuer", format!("{why}, unless you give its keys in `jwks`"))
                .into());
        }
        Ok(conditions)
    }

    /// The keys of the token's issuer, which one of `owner`'s trusts must name.
    pub async fn keys(
        &self,
        limits: &Limits,
        call: &Call,
        owner: Tenant,
        token: &UnverifiedToken<'_>,
    ) -> Result<Arc<KeySet>> {
        let cached = || self.cache.get(&token.issuer);
        if let Some(answer) = cached().and_then(|fetched| fetched.answer(token)) {
            return answer;
        }
        if !call.wait_in(&self.waiting, outbound::TIMEOUT * 2) {
            return Err(Error::unavailable("server", "too many workloads are waiting for their platforms' keys"));
        }
        let _turn = self.fetchers.wait(token.issuer.clone()).await;
        let before = cached();
        if let Some(answer) = before.as_ref().and_then(|fetched| fetched.answer(token)) {
            return answer;
        }
        limits.by_network(Limit::DirectoryNetwork, &call.network).await?;
        let (failure, last_good) = match self.fetch(&token.issuer).await {
            Ok(keys) => (None, Some((Instant::now(), Arc::new(keys)))),
            Err(why) => (Some(why), before.and_then(|fetched| fetched.last_good.clone())),
        };
        let bytes = 4096 + 2 * last_good.as_ref().map_or(0, |(_, keys)| keys.bytes());
        let fetched = Arc::new(Fetched { tried_at: Instant::now(), failure, last_good });
        self.cache.insert(&token.issuer, fetched.clone(), owner, bytes);
        fetched.best_answer(token)
    }

    #[instrument(name = "platform.discover", skip_all, fields(otel.kind = "client", http.request.method = "GET"))]
    async fn fetch(&self, issuer: &str) -> Result<KeySet, String> {
        let configuration = self.download(&format!("{issuer}/.well-known/openid-configuration")).await;
        let configuration = configuration.map_err(|why| format!("as to its OpenID configuration, {why}"))?;
        if configuration["issuer"].as_str().map(normalise_issuer).as_deref() != Some(issuer) {
            return Err("its OpenID configuration names another issuer".to_owned());
        }
        let set = self.download(configuration["jwks_uri"].as_str().unwrap_or_default()).await;
        let keys = set.and_then(|set| KeySet::parse(&set).map_err(|why| why.to_string()));
        keys.map_err(|why| format!("as to its `jwks_uri`, {why}"))
    }

    async fn download(&self, url: &str) -> Result<Value, String> {
        let mut response = self.request(url)?.send().await.map_err(|error| describe(&error))?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()));
        }
        let body = read_body(&mut response, MAX_DOCUMENT_BYTES).await?;
        serde_json::from_slice(&body).map_err(|_| "it is not JSON".to_owned())
    }

    fn request(&self, url: &str) -> Result<reqwest::RequestBuilder, String> {
        self.outbound.get(&Url::parse(url).map_err(|_| "it is not a URL")?)
    }
}
