//! The replay guard: a signed request at the gate passes once, and so does an OAuth client's assertion.
//!
//! Each shard notes when it was first seen in Redis's present history. Records from before then may be lost, so older
//! signatures are refused.

use notahuman_common::stores::SHARDS;
use notahuman_common::stores::Script;
use std::time::Duration;

use futures_util::future::try_join_all;
use notahuman_common::{Error, Result, fair::Tenant};
use notahuman_protocol::{Code, event::Outcome, id::ChallengeId, proof::CLOCK_WINDOW};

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
    history: String,
    since: i64,
    question: Question<'a>,
}

/// What `since.lua` returns: the history, the first second that it covers, whether that was noted just now, who used
/// the signature, and what the question's answer was.
type Since = (String, i64, bool, (Option<Vec<u8>>, Option<String>));

impl ChallengeStore {
    /// Refuses a signature that was used, or may have been. Gives `None` if it has passed for this very question.
    pub async fn check_unseen<'a>(
        &self,
        id: &ChallengeId,
        created: i64,
        question: Question<'a>,
    ) -> Result<Option<Unseen<'a>>> {
        let keys = [since_key(shard_of(id)), record_key(id)];
        let (history, since, _, (used_by, answer)): Since = self
            .redis
            .run(since_script(), &[&keys[0], &keys[1]], |c| c.arg(false).arg("s").arg(question.subject))
            .await?;
        match used_by {
            Some(used_by) if used_by == question.asker => {
                Ok((answer.as_deref() != Some("passed")).then_some(Unseen { history, since, question }))
            }
            // A denied signature is judged again, so that it is told the same; `seen.lua` never lets it pass.
            Some(used_by) if !used_by.is_empty() => Err(used_before()),
            _ if created < since => Err(Code::SignatureExpired
                .because("This signature is older than the issuer's memory of used ones. Sign again.")
                .into()),
            _ => Ok(Some(Unseen { history, since, question })),
        }
    }

    /// Uses a signature up and queues its event, at once. An error says that another copy of it came first.
    pub async fn mark_seen(&self, event: Outcome, payer: &Tenant, unseen: Unseen<'_>) -> Result<()> {
        let keep_for = CLOCK_WINDOW + u64::from(GRACE);
        let Unseen { history, since, question } = unseen;
        let since_key = since_key(shard_of(&event.challenge_id));
        let decided = self.decide(script!("seen"), Some(&since_key), event, payer, |c| {
            c.arg(&history).arg(since).arg(question.asker).arg(question.subject).arg(keep_for)
        });
        decided.await.map_err(|error| if error.code() == Code::ChallengeConsumed { used_before() } else { error })
    }

    /// Notes each new history as it begins, so that the first signed request after it is not taken for an old one.
    pub async fn watch_history(&self) {
        let note = async |shard, at_start: bool| {
            let since = self.redis.run::<Since>(since_script(), &[&since_key(shard)], |c| c.arg(at_start)).await;
            since.map(|(_, _, is_new, _)| is_new)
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

fn since_script() -> &'static Script {
    script!("since")
}

fn since_key(shard: usize) -> String {
    shard_key(shard, "since")
}
