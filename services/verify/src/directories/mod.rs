//! Key directories: a bounded cache, with one fetch in flight for each URL.

mod guard;
mod outbound;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use moka::sync::Cache;
use notahuman_common::{Core, Error, Result, http::Call, limits::Limit, telemetry};
use notahuman_protocol::{
    Code, Origin, Timestamp,
    challenge::Mode,
    directory::{Directory, DirectoryUrl},
    httpsig::Step,
    key::PublicKey,
};
use outbound::Outbound;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

const MIN_FRESH: Duration = Duration::from_secs(60);
const MAX_FRESH: Duration = Duration::from_secs(3600);
const RETRY_FAILURE_AFTER: Duration = Duration::from_secs(10);
/// How long the last good copy stands in for a directory that cannot be refreshed.
const GRACE: Duration = Duration::from_secs(3600);
const MAX_BYTES: u64 = 16 << 20;
const MAX_WAITING: usize = 4096;

pub struct Directories {
    core: Arc<Core>,
    outbound: Outbound,
    cache: Cache<DirectoryUrl, Arc<Cached>>,
    in_flight: Mutex<HashMap<DirectoryUrl, Fetch>>,
    /// Proofs wait here, and not among the requests in progress, so a slow directory delays nobody else.
    waiting_room: Arc<Semaphore>,
}

type Fetch = Shared<BoxFuture<'static, Result<Arc<Cached>>>>;

struct Cached {
    /// The keys and the time until which they may stand in, or why there are none.
    keys: Result<(Arc<Directory>, Instant), String>,
    checked_at: Instant,
    fresh_for: Duration,
}

impl Directories {
    pub fn new(core: Arc<Core>, outbound_allow: Vec<Origin>) -> Arc<Self> {
        let weight = |_: &DirectoryUrl, cached: &Arc<Cached>| {
            1024 + cached.keys.as_ref().map_or(0, |(keys, _)| keys.weight() as u32)
        };
        Arc::new(Self {
            core,
            outbound: Outbound::new(outbound_allow),
            cache: Cache::builder().max_capacity(MAX_BYTES).weigher(weight).build(),
            in_flight: Mutex::default(),
            waiting_room: Arc::new(Semaphore::new(MAX_WAITING)),
        })
    }

    pub async fn key(self: &Arc<Self>, call: &Call, url: &DirectoryUrl, keyid: &str) -> Result<PublicKey> {
        if let Some(cached) = self.cache.get(url) {
            let (key, age) = (cached.key(url, keyid), cached.checked_at.elapsed());
            // A key that is not there may be a new one, which is worth an early refresh.
            if age < cached.fresh_for && (key.is_ok() || age < MIN_FRESH) {
                return key;
            }
        }
        if !call.wait_in(&self.waiting_room, outbound::TIMEOUT) {
            return Err(Error::unavailable("server", "too many proofs are waiting for key directories"));
        }
        self.refresh(url).await?.key(url, keyid)
    }

    /// Joins the fetch in flight, or starts one that goes on even if every caller hangs up.
    fn refresh(self: &Arc<Self>, url: &DirectoryUrl) -> Fetch {
        let mut in_flight = self.in_flight.lock();
        let start = || {
            let (this, url) = (self.clone(), url.clone());
            let task = tokio::spawn(telemetry::within(telemetry::current(), async move {
                let cached = this.fetch(&url).await;
                this.in_flight.lock().remove(&url);
                cached
            }));
            task.map(|joined| joined.map_err(|cause| Error::unavailable("server", cause))?).boxed().shared()
        };
        in_flight.entry(url.clone()).or_insert_with(start).clone()
    }

    async fn fetch(&self, url: &DirectoryUrl) -> Result<Arc<Cached>> {
        let before = self.cache.get(url);
        // Another fetch may have finished between the caller's look at the cache and this one's start.
        if let Some(cached) = before.clone().filter(|cached| cached.checked_at.elapsed() < RETRY_FAILURE_AFTER) {
            return Ok(cached);
        }
        let fetched = self.download(url).await?;
        metrics::counter!("notahuman_directory_fetches_total", "ok" => if fetched.is_ok() { "true" } else { "false" })
            .increment(1);
        let cached = Arc::new(Cached::after(fetched, before.as_deref(), Instant::now()));
        self.cache.insert(url.clone(), cached.clone());
        Ok(cached)
    }

    /// The outer error is ours, and the inner one the directory's.
    async fn download(&self, url: &DirectoryUrl) -> Result<Result<(Directory, Duration), String>> {
        let location = url.location();
        let request = match self.outbound.request(&location) {
            Ok(request) => request,
            Err(why) => return Ok(Err(why)),
        };
        for (limit, subject) in
            [(Limit::DirectoryHost, location.host_str().unwrap_or_default()), (Limit::DirectoryAll, "")]
        {
            match self.core.limits.by_id(limit, subject, Mode::Live).await {
                Err(error) if error.code() == Code::RateLimited => {
                    return Ok(Err(format!("the limit `{}` is used up", limit.name())));
                }
                counted => counted?,
            }
        }
        let fetched = outbound::fetch(request).await;
        Ok(fetched.and_then(|(body, max_age)| Ok((Directory::parse(&body).map_err(|why| why.to_string())?, max_age))))
    }
}

impl Cached {
    fn after(fetched: Result<(Directory, Duration), String>, before: Option<&Self>, now: Instant) -> Self {
        let (keys, fresh_for) = match fetched {
            Ok((directory, max_age)) => {
                let fresh_for = max_age.clamp(MIN_FRESH, MAX_FRESH);
                (Ok((Arc::new(directory), now + fresh_for + GRACE)), fresh_for)
            }
            Err(why) => {
                let last_good = before.and_then(|before| before.keys.clone().ok());
                (last_good.filter(|(_, until)| now + RETRY_FAILURE_AFTER <= *until).ok_or(why), RETRY_FAILURE_AFTER)
            }
        };
        Self { keys, checked_at: now, fresh_for }
    }

    fn key(&self, url: &DirectoryUrl, keyid: &str) -> Result<PublicKey> {
        let refusal = match &self.keys {
            Ok((directory, _)) => match directory.find(keyid, Timestamp::now().seconds()) {
                Ok(key) => return Ok(key),
                Err(why) => {
                    Step::Key.refuses(Code::KeyUnknown.because(format!("The key directory {why}. Check `keyid`.")))
                }
            },
            Err(why) => {
                let message = format!("The key directory could not be used: {why}. Correct that and try again.");
                Step::Fetch.refuses(Code::SignatureAgentUnavailable.because(message))
            }
        };
        Err(refusal.with("directory", url.location().as_str()).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fetched(max_age: u64, now: Instant) -> Cached {
        Cached::after(Ok((Directory::parse(br#"{"keys":[]}"#).unwrap(), Duration::from_secs(max_age))), None, now)
    }

    #[test]
    fn a_copy_is_fresh_for_a_minute_to_an_hour() {
        for (max_age, fresh_for) in [(0, 60), (600, 600), (86_400, 3600)] {
            assert_eq!(fetched(max_age, Instant::now()).fresh_for.as_secs(), fresh_for);
        }
    }

    #[test]
    fn failed_refreshes_keep_the_last_good_copy_for_an_hour_and_no_longer() {
        let start = Instant::now();
        let mut cached = fetched(60, start);
        for (seconds, is_kept) in [(61, true), (3600, true), (3661, false), (3700, false)] {
            cached = Cached::after(Err("down".into()), Some(&cached), start + Duration::from_secs(seconds));
            assert_eq!((cached.keys.is_ok(), cached.fresh_for), (is_kept, RETRY_FAILURE_AFTER), "after {seconds} s");
        }
    }
}
