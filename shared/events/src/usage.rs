//! Counts the requests that give no event. The totals gather in memory, and go to the outbox each second.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures_util::future::join_all;
use notahuman_common::{
    fair::Tenant,
    limits::{Limit, Limits},
    stores::{LUA_PRELUDE, SHARDS, Script},
};
use notahuman_protocol::{
    Timestamp,
    id::SiteId,
    usage::{Tally, UsageKey, UsageOutcome},
    verification::Method,
};
use parking_lot::Mutex;

use crate::outbox::{Cargo, Outbox};

const HOUR: i64 = 3600;
const MAX_BYTES: usize = 16 << 20;
const TALLIES_PER_CALL: usize = 256;

pub struct UsageCounts {
    outbox: Arc<Outbox>,
    limits: Arc<Limits>,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    by_key: HashMap<UsageKey, Total>,
    bytes: usize,
}

struct Total {
    id: i64,
    count: i64,
    /// The count that the outbox was last given.
    queued: i64,
}

/// A request that is counted.
pub struct Counted<'a> {
    pub site_id: &'a SiteId,
    /// Its id, and how it proved itself.
    pub agent: Option<(&'a str, Method)>,
    pub action: &'a str,
    pub outcome: UsageOutcome,
    /// Who pays if it needs a new row.
    pub payer: &'a Tenant,
}

impl UsageCounts {
    pub fn new(outbox: Arc<Outbox>, limits: Arc<Limits>) -> Self {
        Self { outbox, limits, totals: Mutex::default() }
    }

    pub fn count(&self, Counted { site_id, agent, action, outcome, payer }: Counted<'_>) {
        let (agent_id, method) = agent.map(|(id, method)| (id.to_owned(), method)).unzip();
        let (site_id, action) = (site_id.clone(), Some(action.to_owned()));
        let mut key = UsageKey { site_id, hour: this_hour(), agent_id, action, method, outcome };
        let totals = &mut *self.totals.lock();
        if let Some(total) = totals.by_key.get_mut(&key) {
            total.count += 1;
            return;
        }
        // A caller can make up any number of actions and directories, but not of sites.
        if totals.bytes > MAX_BYTES || !self.limits.tenant_has_room_here(Limit::UsageTenant, payer) {
            (key.agent_id, key.action, key.method) = (None, None, None);
        }
        let total = totals.by_key.entry(key).or_insert_with_key(|key| {
            totals.bytes += bytes(key);
            // Never 0, which stands for the counts that come from events.
            Total { id: rand::random_range(1..i64::MAX), count: 0, queued: 0 }
        });
        total.count += 1;
    }

    /// Never returns.
    pub async fn queue_each_second(self: Arc<Self>) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.queue().await;
        }
    }

    /// Puts the totals that have grown in the outbox. What that has no room for is tried again next time.
    pub async fn queue(&self) {
        let by_hash = self.take_changes();
        let queue = async |((cargo, shard), changes): ((Cargo, usize), Vec<_>)| {
            for changes in changes.chunks(TALLIES_PER_CALL) {
                if self.send(&cargo.key(shard), changes).await != Ok(true) {
                    return;
                }
                self.outbox.mark_unread(cargo, shard);
                let mut totals = self.totals.lock();
                for (tally, _) in changes {
                    if let Some(total) = totals.by_key.get_mut(&tally.key).filter(|total| total.id == tally.id) {
                        total.queued = tally.count;
                    }
                }
            }
        };
        join_all(by_hash.into_iter().map(queue)).await;
    }

    /// Each tally that has grown, with the count that was queued before it. Forgets the others once they are of an
    /// earlier hour, or room is short.
    fn take_changes(&self) -> HashMap<(Cargo, usize), Vec<(Tally, i64)>> {
        let (mut by_hash, hour) = (HashMap::<_, Vec<_>>::new(), this_hour());
        let totals = &mut *self.totals.lock();
        let is_short = totals.bytes > MAX_BYTES / 2;
        totals.by_key.retain(|key, &mut Total { id, count, queued }| {
            if count > queued {
                let hash = (Cargo::of_tally(key.method), id as usize % SHARDS);
                by_hash.entry(hash).or_default().push((Tally { key: key.clone(), id, count }, queued));
            } else if is_short || key.hour < hour {
                totals.bytes -= bytes(key);
                return false;
            }
            true
        });
        by_hash
    }

    async fn send(&self, hash: &str, changes: &[(Tally, i64)]) -> redis::RedisResult<bool> {
        static SCRIPT: LazyLock<Script> =
            LazyLock::new(|| Script::new("usage", &[LUA_PRELUDE, include_str!("usage.lua")]));
        // The count is in the field's name, or a relay that had read an older total would delete this one.
        let arguments = changes.iter().flat_map(|(tally, queued)| {
            let json = serde_json::to_string(tally).expect("a tally is plain data");
            [format!("{}.{queued}", tally.id), format!("{}.{}", tally.id, tally.count), json]
        });
        let arguments: Vec<_> = arguments.collect();
        self.outbox.redis.run(&SCRIPT, &[hash], |c| c.arg(&arguments)).await
    }
}

fn this_hour() -> Timestamp {
    Timestamp::from_seconds(Timestamp::now().seconds() / HOUR * HOUR)
}

/// Roughly the memory of a total.
fn bytes(key: &UsageKey) -> usize {
    320 + [&key.agent_id, &key.action].into_iter().flatten().map(String::len).sum::<usize>()
}
