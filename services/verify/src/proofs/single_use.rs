//! What the proofs that answer no challenge have in common: the replay guard lets each pass once.

use std::time::Duration;

use notahuman_common::{Error, Result, http::Call};
use notahuman_protocol::{
    Refusal, Timestamp,
    id::{self, ChallengeId},
    key::PublicKey,
    secret::sha256,
};

use crate::VerifyService;

/// How far a signer's clock may be ahead.
const MAX_EARLY: Duration = Duration::from_secs(2);

/// No proof passes before the second in which it says it was made. One that did could pass again after Redis had lost
/// its record, as it would seem to have been made since.
pub async fn wait_until(state: &VerifyService, call: &Call, made_at: i64, too_early: fn() -> Refusal) -> Result<()> {
    let now = Timestamp::now();
    let Ok(early) = u64::try_from(made_at * 1000 - now.millis()).map(Duration::from_millis) else { return Ok(()) };
    if early > MAX_EARLY {
        return Err(too_early().with("server_time", now.seconds()).into());
    }
    if !call.wait_in(&state.early_requests, early) {
        return Err(Error::unavailable("server", "too many signed requests have come early"));
    }
    tokio::time::sleep(early).await;
    Ok(())
}

/// Stands where a challenge's id would. Every copy of a proof has the same, under any action.
pub fn record_id(key: &PublicKey, audience: &str, used_once: &str) -> ChallengeId {
    let hash = sha256([&key.encode(), audience, used_once].join(" "));
    let digits = hash[..26].iter().copied().map(id::digit);
    format!("ch_{}", String::from_iter(digits)).parse().expect("26 digits of base32 make an id")
}
