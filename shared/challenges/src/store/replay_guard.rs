//! The replay guard: a signed request at the gate passes once, and so does an OAuth client's assertion.
//!
//! Each shard notes when it was first seen in Redis's present history. Records from before then may be lost, so older
//! signatures are refused.

use std::time::Duration;

use futures_util::future::try_join_all;
use notahuman_common::{
    Error, Result,
    fair::Tenant,
    stores::{SHARDS, Script, redis_span},
};
use notahuman_protocol::{Code, Timestamp, event::Outcome, id::ChallengeId, proof::CLOCK_WINDOW};
use tracing::Instrument;

use super::{ChallengeStore, GRACE, record_key, shard_key, shard_of};

/// A proxy's question about one of its requests. nginx asks again after an internal redirect, perhaps for another action.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// Stands for the proxy's request.
    pub asker: &'a [u8],
    /// Stands for the site and the action.
    pub subject: &'a [u8],
}

/// A signature that was free to answer a question when Redis was asked.
pub struct Unseen<'a> {
    created: i64,
    question: Question<'a>,
}

/// Who used a signature, and what the answer to a question was.
type Seen = (Option<Vec<u8>>, Option<String>);

impl ChallengeStore {
    /// Refuses a signature that was used, or may have been. Gives `None` if it has passed for this very question.
    ///
    /// It only spares the limits, by plain reads: [`Self::mark_seen`] decides.
    pub async fn check_unseen<'a>(
        &self,
        id: &ChallengeId,
        created: i64,
        question: Question<'a>,
    ) -> Result<Option<Unseen<'a>>> {
        let mut read = redis::Pipeline::with_capacity(2);
        read.cmd("HGET").arg(since_key(shard_of(id))).arg("t");
        read.cmd("HMGET").arg(record_key(id)).arg("s").arg(question.subject);
        let (since, (used_by, answer)): (Option<i64>, Seen) =
            self.redis.pipeline(&read).instrument(redis_span("read")).await?;
        let unseen = Unseen { created, question };
        match used_by {
            Some(used_by) if used_by == question.asker => Ok((answer.as_deref() != Some("passed")).then_some(unseen)),
            // A denied signature is judged again, so that it is told the same; `seen.lua` never lets it pass.
            Some(used_by) if !used_by.is_empty() => Err(used_before()),
            _ if since.is_some_and(|since| created < since) => Err(too_old()),
            _ => Ok(Some(unseen)),
        }
    }

    /// Uses a signature up and queues its event, at once. An error says that another copy of it came first, or may have.
    pub async fn mark_seen(&self, event: Outcome, payer: &Tenant, unseen: Unseen<'_>) -> Result<()> {
        let keep_for = CLOCK_WINDOW + u64::from(GRACE);
        let Unseen { created, question } = unseen;
        let since_key = since_key(shard_of(&event.challenge_id));
        let decided = self.decide(script!("seen", "history_since.lua"), Some(&since_key), event, payer, |c| {
            c.arg(created).arg(self.moved_at()).arg(question.asker).arg(question.subject).arg(keep_for)
        });
        decided.await.map_err(|error| match error.code() {
            Code::ChallengeConsumed => used_before(),
            Code::SignatureExpired => too_old(),
            _ => error,
        })
    }

    fn moved_at(&self) -> i64 {
        self.redis.moved_at().map_or(0, Timestamp::seconds)
    }

    /// Notes each new history as it begins, so that the first signed request after it is not taken for an old one.
    pub async fn watch_history(&self) {
        let note = async |shard, at_start: bool| {
            self.redis
                .run::<bool>(script!("since", "history_since.lua"), &[&since_key(shard)], |c| {
                    c.arg(self.moved_at()).arg(at_start)
                })
                .await
        };
        let (mut at_start, mut is_behind) = (true, true);
        for shard in (0..SHARDS).cycle() {
            if is_behind || note(shard, false).await.unwrap_or(true) {
                is_behind = try_join_all((0..SHARDS).map(|shard| note(shard, at_start))).await.is_err();
                at_start &= is_behind;
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}

fn used_before() -> Error {
    Code::ChallengeConsumed
        .because("This signature was used before. Sign each request with a new nonce or `jti`.")
        .into()
}

fn too_old() -> Error {
    Code::SignatureExpired.because("This signature is older than the issuer's memory of used ones. Sign again.").into()
}

fn since_key(shard: usize) -> String {
    shard_key(shard, "since")
}
