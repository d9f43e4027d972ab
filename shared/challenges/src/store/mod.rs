//! Challenges in Redis: one hash for a challenge and its token, and the outbox in the same slot.
//!
//! The hash's fields are listed in `prelude.lua`. Only the scripts beside this file change it.

/// The script of this name in this folder, after what all of them share and any other file that it needs.
macro_rules! script {
    ($name:literal $(, $needs:literal)?) => {{
        static SCRIPT: std::sync::LazyLock<Script> = std::sync::LazyLock::new(|| {
            let own = concat!(include_str!("prelude.lua"), $(include_str!($needs),)? include_str!(concat!($name, ".lua")));
            Script::new($name, &[notahuman_common::stores::LUA_PRELUDE, notahuman_events::outbox::LUA, own])
        });
        &*SCRIPT
    }};
}

mod read;
mod replay_guard;

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use notahuman_common::{
    Error, Result,
    fair::Tenant,
    limits::{self, Limit},
    stores::{Redis, SHARDS, Script, shard_key},
};
use notahuman_events::outbox::{Cargo, Outbox};
use notahuman_protocol::{
    Code, Timestamp,
    event::Outcome,
    id::{self, ChallengeId},
};
use parking_lot::Mutex;
use redis::Cmd;

use crate::{
    Record,
    record::{Grant, Terms},
};

pub use replay_guard::{Question, Unseen};

/// Carries the id of each watched challenge that leaves `PENDING`.
pub const SETTLED_CHANNEL: &str = "nh:settled";
/// How long a record outlives its challenge or token, so that a late caller learns why it is refused.
const GRACE: u32 = 300;
pub const MAX_ATTEMPTS: u32 = 10;

fn shard_of(id: &ChallengeId) -> usize {
    usize::from(id::value_of(id.as_str().as_bytes()["ch_".len()])) % SHARDS
}

fn record_key(id: &ChallengeId) -> String {
    shard_key(shard_of(id), id.as_str())
}

/// What a judged proof does to its challenge, if that is still open.
pub enum Transition<'a> {
    Grant(&'a Grant),
    FailedAttempt,
    Reject,
    None,
    /// The challenge was closed already, so the attempts do not matter.
    AlreadyClosed,
}

pub struct ChallengeStore {
    redis: Redis,
    outbox: Arc<Outbox>,
    /// Until this time, in milliseconds, each shard's Redis is taken to have memory to spare.
    roomy_until: [AtomicI64; SHARDS],
    last_seen: [Mutex<Option<read::SeenHistory>>; SHARDS],
}

impl ChallengeStore {
    pub fn new(redis: Redis, outbox: Arc<Outbox>) -> Self {
        Self { redis, outbox, roomy_until: Default::default(), last_seen: Default::default() }
    }

    pub(crate) async fn create(&self, terms: Terms, payer: &Tenant) -> Result<Record> {
        let (id, now) = (ChallengeId::random(), Timestamp::now());
        let roomy_until = &self.roomy_until[shard_of(&id)];
        let check_memory = roomy_until.load(Ordering::Relaxed) < now.millis();
        let (packed, ttl) = (terms.pack(), terms.ttl + GRACE);
        let keys = [record_key(&id), shard_key(shard_of(&id), &format!("stored:{payer}"))];
        let memory: String = self
            .redis
            .run(script!("create"), &[&keys[0], &keys[1]], |c| c.arg(&packed).arg(ttl).arg(check_memory))
            .await?;
        match memory.as_str() {
            "full" => {
                return Err(Error::unavailable("redis", "its memory is nearly full, so new challenges are refused"));
            }
            "share" => {
                let why =
                    "The issuer is short of memory, and your challenges hold much of it. Wait for some to expire.";
                return Err(limits::refusal("challenges.memory", why));
            }
            "roomy" if check_memory => roomy_until.store(now.millis() + 250, Ordering::Relaxed),
            _ => {}
        }
        Ok(Record::new(id, terms))
    }

    /// Decides a proof and queues its event, at once. An error says that the challenge overruled `event`.
    pub(crate) async fn settle(
        &self,
        event: Outcome,
        payer: &Tenant,
        transition: Transition<'_>,
        proofs_a_minute: u64,
    ) -> Result<()> {
        let thumbprint = if let Transition::Grant(grant) = transition { grant.thumbprint.as_deref() } else { None };
        let (transition, grant, token_ttl) = match transition {
            Transition::Grant(grant) => ("grant", grant.pack(), grant.token.as_ref().map_or(0, |token| token.ttl)),
            Transition::FailedAttempt => ("attempt", Vec::new(), 0),
            Transition::Reject => ("reject", Vec::new(), 0),
            Transition::None => ("nothing", Vec::new(), 0),
            Transition::AlreadyClosed => ("closed", Vec::new(), 0),
        };
        let now = event.created_at.seconds();
        self.decide(script!("settle"), None, event, payer, |c| {
            c.arg(transition)
                .arg(&grant)
                .arg(token_ttl + GRACE)
                .arg(now)
                .arg(proofs_a_minute)
                .arg(MAX_ATTEMPTS)
                .arg(thumbprint)
        })
        .await
    }

    /// Spends a token for `spender` and queues the event, at once; or, for a refusal, only queues it.
    pub(crate) async fn spend(&self, event: Outcome, payer: &Tenant, spender: &[u8]) -> Result<()> {
        self.decide(script!("spend"), None, event, payer, |c| c.arg(spender)).await
    }

    async fn decide(
        &self,
        script: &Script,
        own_key: Option<&str>,
        event: Outcome,
        payer: &Tenant,
        arguments: impl Fn(&mut Cmd) -> &mut Cmd,
    ) -> Result<()> {
        let (shard, kind, reason) = (shard_of(&event.challenge_id), event.kind, event.failure_reason);
        let cargo = Cargo::of_event(event.method);
        let (record, [outbox, queued]) = (record_key(&event.challenge_id), Outbox::keys(cargo, shard));
        let keys: Vec<_> = [&*record, &outbox, &queued].into_iter().chain(own_key).collect();
        let queue = self.outbox.arguments(event, payer);
        let overruled: Option<String> = self.redis.run(script, &keys, |c| arguments(queue(c))).await?;
        self.outbox.mark_unread(cargo, shard);
        let overruled = overruled.map(|word| Outbox::refusal(&word).unwrap_or_else(|| overruling(&word)));
        let code = overruled.as_ref().map(Error::code).or(reason).map_or("VERIFIED", Code::as_str);
        metrics::counter!("notahuman_outcomes_total", "kind" => kind.as_str(), "code" => code).increment(1);
        overruled.map_or(Ok(()), Err)
    }
}

fn overruling(word: &str) -> Error {
    match word {
        "limit" => Limit::VerifyChallenge.refusal(),
        "attempts" => Code::RateLimited
            .because("The challenge has had too many failed attempts and is now rejected. Get a new one from the site.")
            .with("limit", "verify.attempts")
            .into(),
        code => code.parse().unwrap_or(Code::ServiceUnavailable).into(),
    }
}
