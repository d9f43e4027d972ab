//! Key directories: a bounded cache, with one fetch in flight for each URL.

mod cached;
mod download;

use std::{collections::HashMap, sync::Arc, time::Instant};

use cached::{Cached, Choice, unavailable};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use notahuman_challenges::Rejection;
use notahuman_common::{
    Error, Result,
    fair::{FairCache, Shares, Tenant, Turns},
    http::Call,
    limits::{Limit, Limits},
    network::Network,
    outbound::{self, Outbound},
};
use notahuman_protocol::{
    Code, Mode,
    directory::{Directory, DirectoryUrl},
    key::PublicKey,
};
use parking_lot::Mutex;
use reqwest::RequestBuilder;
use tokio::sync::OwnedSemaphorePermit;
use tracing::Instrument;

const MAX_BYTES: usize = 16 << 20;
const MAX_WAITING: usize = 4096;

pub struct Directories {
    limits: Arc<Limits>,
    outbound: Outbound,
    /// Each copy is charged to the network that had it fetched.
    cache: FairCache<Arc<Cached>>,
    /// Of a crowd from one network, only the first is charged for a fetch.
    starters: Turns<(Tenant, DirectoryUrl)>,
    /// A failure is counted only once it is known, so these bound the guesses at a host's URLs that can be under way.
    guesses_by_network: Turns<String>,
    guesses_by_host: Turns<String>,
    in_flight: Mutex<HashMap<DirectoryUrl, Fetch>>,
    /// Proofs wait here, and not among the requests in progress, so a slow directory delays nobody else.
    waiting: Arc<Shares>,
}

type Fetch = Shared<BoxFuture<'static, Option<Arc<Cached>>>>;

/// The fetch of a URL that was never good, and of which a stranger could make up any number.
struct Guess {
    network_and_host: String,
    _turns: [OwnedSemaphorePermit; 2],
}

impl Directories {
    pub fn new(limits: Arc<Limits>, outbound: Outbound) -> Arc<Self> {
        Arc::new(Self {
            limits,
            outbound,
            cache: FairCache::new(MAX_BYTES),
            starters: Turns::new(1),
            guesses_by_network: Turns::new(16),
            guesses_by_host: Turns::new(64),
            in_flight: Mutex::default(),
            waiting: Shares::new(MAX_WAITING, 25),
        })
    }

    /// The key with this thumbprint or `kid`.
    pub async fn key(self: &Arc<Self>, call: &Call, url: &DirectoryUrl, keyid: &str) -> Result<PublicKey, Rejection> {
        self.find(call, url, &|directory, now| directory.find(keyid, now)).await
    }

    pub async fn find(
        self: &Arc<Self>,
        call: &Call,
        url: &DirectoryUrl,
        choose: Choice<'_>,
    ) -> Result<PublicKey, Rejection> {
        let fresh = || self.cache.get(url.as_str()).and_then(|cached| cached.fresh_answer(url, choose));
        if let Some(key) = fresh() {
            return Ok(key?);
        }
        if !call.wait_in(&self.waiting, outbound::TIMEOUT) {
            return Err(Error::unavailable("server", "too many proofs are waiting for key directories").into());
        }
        let turn = self.starters.wait((call.network.tenant(), url.clone())).await;
        let in_flight = self.in_flight.lock().get(url).cloned();
        let fetch = match (in_flight, fresh()) {
            (_, Some(key)) => return Ok(key?),
            (Some(fetch), _) => fetch,
            (None, None) => self.start(call.network, url).await?,
        };
        drop(turn);
        Ok(fetch.await.ok_or_else(|| Error::unavailable("server", "a fetch panicked"))?.key(url, choose)?)
    }

    /// Starts a fetch that goes on even if every caller hangs up. A refusal to start one is not cached, or a network
    /// that was over its limit could shut a directory out by naming it.
    async fn start(self: &Arc<Self>, network: Network, url: &DirectoryUrl) -> Result<Fetch, Rejection> {
        let request = self.outbound.get(&url.location()).map_err(|why| unavailable(url, &why))?;
        let guess = self.charge(network, url).await?;
        let mut in_flight = self.in_flight.lock();
        let spawn = || {
            let (this, url) = (self.clone(), url.clone());
            let task = async move {
                let cached = this.fetch(request, &url, network).await;
                this.in_flight.lock().remove(&url);
                if let Some(guess) = guess.filter(|_| !cached.was_good) {
                    let _ = this.count_failure(&guess, &url).await;
                }
                cached
            };
            tokio::spawn(task.in_current_span()).map(Result::ok).boxed().shared()
        };
        Ok(in_flight.entry(url.clone()).or_insert_with(spawn).clone())
    }

    /// Charges the caller's network first, and then what all share. The cache alone limits how often a good directory or
    /// a host's well-known one is fetched, so nobody can use their limit up, however many agents share the host.
    async fn charge(&self, network: Network, url: &DirectoryUrl) -> Result<Option<Guess>, Rejection> {
        let limits = &self.limits;
        let shared = |limit: Limit| {
            move |error: Error| match error.code() {
                Code::RateLimited => unavailable(url, &format!("the limit `{}` is used up", limit.name())),
                _ => error,
            }
        };
        if self.cache.get(url.as_str()).is_some_and(|cached| cached.was_good) {
            limits.by_network_here(Limit::DirectoryRefreshes, &network).map_err(Rejection::not_counted)?;
            return Ok(None);
        }
        limits.by_network(Limit::DirectoryNetwork, &network).await.map_err(Rejection::not_counted)?;
        let mut guess = None;
        if !url.is_well_known() {
            let network_and_host = format!("{} {}", network.tenant(), url.host());
            let own_turn = self.guesses_by_network.wait(network_and_host.clone()).await;
            let _turns = [own_turn, self.guesses_by_host.wait(url.host().into()).await];
            limits.check_room(Limit::DirectoryFailures, &network_and_host).await.map_err(Rejection::not_counted)?;
            limits.check_room(Limit::DirectoryHost, url.host()).await.map_err(shared(Limit::DirectoryHost))?;
            guess = Some(Guess { network_and_host, _turns });
        }
        limits.by_id(Limit::DirectoryAll, "", Mode::Live).await.map_err(shared(Limit::DirectoryAll))?;
        Ok(guess)
    }

    /// What is beyond the network's limit does not count against the host, so one network cannot use that up.
    async fn count_failure(&self, guess: &Guess, url: &DirectoryUrl) -> Result<()> {
        self.limits.by_id(Limit::DirectoryFailures, &guess.network_and_host, Mode::Live).await?;
        self.limits.by_id(Limit::DirectoryHost, url.host(), Mode::Live).await
    }

    async fn fetch(&self, request: RequestBuilder, url: &DirectoryUrl, network: Network) -> Arc<Cached> {
        let fetched = download::fetch(request).await;
        let fetched =
            fetched.and_then(|(body, max_age)| Ok((Directory::parse(&body).map_err(|why| why.to_string())?, max_age)));
        metrics::counter!("notahuman_directory_fetches_total", "ok" => if fetched.is_ok() { "true" } else { "false" })
            .increment(1);
        let cached = Arc::new(Cached::after(fetched, self.cache.get(url.as_str()).as_deref(), Instant::now()));
        let bytes = 1024 + cached.keys.as_ref().map_or(0, |(keys, _)| keys.weight());
        self.cache.insert(url.as_str(), cached.clone(), network.tenant(), bytes);
        cached
    }
}
