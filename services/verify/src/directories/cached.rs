//! What a replica knows of one directory, and for how long.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use notahuman_common::{Error, Result};
use notahuman_protocol::{
    Code, Invalid, Refusal, Timestamp,
    directory::{Directory, DirectoryUrl},
    httpsig::Step,
    key::PublicKey,
};

use super::download::Failure;

const MIN_FRESH: Duration = Duration::from_secs(60);
const MAX_FRESH: Duration = Duration::from_secs(3600);
const RETRY_FAILURE_AFTER: Duration = Duration::from_secs(10);
/// How long the last good copy stands in for a directory that cannot be refreshed.
const GRACE: Duration = Duration::from_secs(3600);

/// Picks a key from a directory at a time in Unix seconds, or says why the directory has none that will do.
pub type Choice<'a> = &'a (dyn Fn(&Directory, i64) -> Result<PublicKey, Invalid> + Sync);

pub struct Cached {
    /// The keys and the time until which they may stand in, or why there are none.
    pub keys: Result<(Arc<Directory>, Instant), Failure>,
    /// Whether it ever had keys. A revoked agent that keeps trying is then no stranger guessing at its host's URLs.
    pub was_good: bool,
    checked_at: Instant,
    fresh_for: Duration,
}

pub fn unavailable(url: &DirectoryUrl, why: &str) -> Error {
    refusal(url, why, "Correct that and try again").into()
}

fn refusal(url: &DirectoryUrl, why: &str, advice: &str) -> Refusal {
    let message = format!("The key directory could not be used: {why}. {advice}.");
    Step::Fetch.refuses(Code::SignatureAgentUnavailable.because(message)).with("directory", url.location().as_str())
}

impl Cached {
    pub fn after(fetched: Result<(Directory, Duration), Failure>, before: Option<&Self>, now: Instant) -> Self {
        let (keys, fresh_for) = match fetched {
            Ok((directory, max_age)) => {
                let fresh_for = max_age.clamp(MIN_FRESH, MAX_FRESH);
                (Ok((Arc::new(directory), now + fresh_for + GRACE)), fresh_for)
            }
            Err(failure) => {
                let last_good = before.filter(|_| !failure.is_gone()).and_then(|before| before.keys.clone().ok());
                (last_good.filter(|(_, until)| now + RETRY_FAILURE_AFTER <= *until).ok_or(failure), RETRY_FAILURE_AFTER)
            }
        };
        let was_good = keys.is_ok() || before.is_some_and(|before| before.was_good);
        Self { keys, was_good, checked_at: now, fresh_for }
    }

    /// What this copy says of the key, unless it is time to fetch another.
    pub fn fresh_answer(&self, url: &DirectoryUrl, choose: Choice<'_>) -> Option<Result<PublicKey>> {
        let age = Some(self.checked_at.elapsed()).filter(|age| *age < self.fresh_for)?;
        // A key that is not there may be a new one, which is worth an early refresh.
        Some(self.key(url, choose)).filter(|key| key.is_ok() || age < MIN_FRESH)
    }

    pub fn key(&self, url: &DirectoryUrl, choose: Choice<'_>) -> Result<PublicKey> {
        let (directory, _) = self.keys.as_ref().map_err(|failure| self.explain(url, failure))?;
        choose(directory, Timestamp::now().seconds()).map_err(|why| {
            let refusal = Code::KeyUnknown.because(format!("The key directory {why}. Check the key and its id."));
            Step::Key.refuses(refusal).with("directory", url.location().as_str()).into()
        })
    }

    /// A busy directory is never our own 503, or any stranger could raise an operator's alerts.
    fn explain(&self, url: &DirectoryUrl, failure: &Failure) -> Error {
        if !failure.is_busy() {
            return unavailable(url, &failure.why);
        }
        let seconds = self.fresh_for.saturating_sub(self.checked_at.elapsed()).as_secs() + 1;
        refusal(url, &failure.why, &format!("Try again in {seconds} s")).with("retry_after", seconds).into()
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
    fn a_directory_that_is_gone_keeps_no_copy() {
        let (now, gone) =
            (Instant::now(), Failure { why: "it answered 410".into(), status: Some(reqwest::StatusCode::GONE) });
        let cached = Cached::after(Err(gone), Some(&fetched(60, now)), now);
        assert!(cached.keys.is_err() && cached.was_good);
    }

    #[test]
    fn failed_refreshes_keep_the_last_good_copy_for_an_hour_and_no_longer() {
        let start = Instant::now();
        let mut cached = fetched(60, start);
        for (seconds, is_kept) in [(61, true), (3600, true), (3661, false), (3700, false)] {
            cached = Cached::after(Err("down".to_owned().into()), Some(&cached), start + Duration::from_secs(seconds));
            assert_eq!((cached.keys.is_ok(), cached.fresh_for), (is_kept, RETRY_FAILURE_AFTER), "after {seconds} s");
        }
    }
}
