//! Rate limits: counters in Redis, in fixed windows that begin with their first hit.

mod quota;
mod reserves;
mod table;

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use notahuman_protocol::{Mode, id::SiteId};
use reserves::{Reserve, Reserves};
use tracing::Instrument;

use crate::{
    Result,
    fair::Tenant,
    network::Network,
    stores::{Redis, Script, redis_span},
};

pub use quota::{QuotaCounter, QuotaUse};
pub use table::{Limit, Overrides, refusal};

/// A replica takes hits from a large limit a thousandth at a time, and spends them without asking Redis. So no limit is
/// ever passed, a busy counter is no hot key, and a limit may refuse early by that much for each replica.
const RESERVE_SHARE: u64 = 1000;
/// What one tenant gets of the last tenth of a limit that is shared out.
const LAST_TENTH_SHARE: u64 = 10;

pub struct Limits {
    redis: Redis,
    overrides: Overrides,
    scale: f64,
    reserves: Reserves,
    local: moka::sync::Cache<String, Arc<AtomicU64>>,
}

impl Limits {
    pub fn new(redis: Redis, overrides: Overrides, scale: f64) -> Self {
        let local = moka::sync::Cache::builder().max_capacity(20_000).time_to_live(Duration::from_secs(60)).build();
        Self { redis, overrides, scale, reserves: Reserves::default(), local }
    }

    pub fn max(&self, limit: Limit) -> u64 {
        self.scaled(limit, self.overrides.general(limit))
    }

    pub async fn by_network(&self, limit: Limit, network: &Network) -> Result<()> {
        let max = self.scaled(limit, self.overrides.for_address(limit, network.address()));
        for (range, share) in network.ranges() {
            self.take(limit, key(limit, &range, Mode::Live), max.saturating_mul(share), 1, None).await?;
        }
        Ok(())
    }

    /// Counts against a site, an agent or some other subject. Test mode has counters of its own.
    pub async fn by_id(&self, limit: Limit, id: &str, mode: Mode) -> Result<()> {
        self.take(limit, key(limit, id, mode), self.max_for(limit, id), 1, None).await
    }

    /// Counts an agent at one site. An operator's change for that agent holds at every site.
    pub async fn by_agent_at(&self, limit: Limit, agent: &str, site: &SiteId, mode: Mode) -> Result<()> {
        let subject = [site.as_str(), agent].join(":");
        self.take(limit, key(limit, &subject, mode), self.max_for(limit, agent), 1, None).await
    }

    /// As [`Self::by_id`], for a limit that many tenants use: none of them can take the whole of its last tenth.
    pub async fn shared_out(&self, limit: Limit, id: &str, mode: Mode, tenant: &Tenant) -> Result<()> {
        self.take(limit, key(limit, id, mode), self.max_for(limit, id), 1, Some(tenant)).await
    }

    /// Counts bytes that a tenant has us keep, in either mode.
    pub async fn by_bytes(&self, limit: Limit, tenant: &Tenant, bytes: usize) -> Result<()> {
        let id = tenant.to_string();
        self.take(limit, key(limit, &id, Mode::Live), self.max_for(limit, &id), bytes as u64, None).await
    }

    /// Refuses if [`Self::by_id`] would, and counts nothing. For failures, which are counted once they are known.
    pub async fn check_room(&self, limit: Limit, id: &str) -> Result<()> {
        let count: Option<u64> = self.redis.command(redis::cmd("GET").arg(key(limit, id, Mode::Live))).await?;
        if count.unwrap_or(0) < self.max_for(limit, id) { Ok(()) } else { Err(limit.refusal()) }
    }

    /// Gives back one hit of [`Self::by_id`], for limits that count only failures.
    pub async fn refund(&self, limit: Limit, id: &str) -> Result<()> {
        self.count(limit, &key(limit, id, Mode::Live), -1).await.map(drop)
    }

    /// Counts in this process alone, for what must answer without Redis.
    pub fn by_network_here(&self, limit: Limit, network: &Network) -> Result<()> {
        let max = self.scaled(limit, self.overrides.for_address(limit, network.address()));
        let within = network.ranges().all(|(range, share)| self.count_here(limit, &range) < max.saturating_mul(share));
        if within { Ok(()) } else { Err(limit.refusal()) }
    }

    /// Counts in this process alone, and says whether the tenant is within the limit.
    pub fn tenant_has_room_here(&self, limit: Limit, tenant: &Tenant) -> bool {
        let id = tenant.to_string();
        self.count_here(limit, &id) < self.max_for(limit, &id)
    }

    /// The hits before this one.
    fn count_here(&self, limit: Limit, subject: &str) -> u64 {
        self.local.get_with(key(limit, subject, Mode::Live), Arc::default).fetch_add(1, Ordering::Relaxed)
    }

    fn max_for(&self, limit: Limit, id: &str) -> u64 {
        self.scaled(limit, self.overrides.for_id(limit, id))
    }

    fn scaled(&self, limit: Limit, max: u64) -> u64 {
        match limit {
            Limit::SigninCodes | Limit::SigninFailures | Limit::SigninStrangers => max,
            _ => (max as f64 * self.scale).ceil().min(1e15) as u64,
        }
    }

    async fn take(&self, limit: Limit, key: String, max: u64, cost: u64, sharer: Option<&Tenant>) -> Result<()> {
        let wanted = (max / RESERVE_SHARE).max(cost);
        if wanted > cost && self.reserves.take(&key, cost).is_some() {
            return Ok(());
        }
        let asked_at = Instant::now();
        let (count, window_left) = self.count(limit, &key, wanted as i64).await?;
        let open_to_all = if sharer.is_some() { max - max / 10 } else { max };
        let granted = (open_to_all as i64 - (count - wanted as i64)).clamp(0, wanted as i64) as u64;
        if granted > cost {
            self.reserves.add(key, Reserve { hits: granted - cost, unreserved: 0, until: asked_at + window_left });
        } else if granted < cost {
            let Some(tenant) = sharer else { return Err(limit.refusal()) };
            return self.take_of_last_tenth(limit, &key, max / 10, tenant).await;
        }
        Ok(())
    }

    /// It has a counter of its own, as the limit's counts refusals too.
    async fn take_of_last_tenth(&self, limit: Limit, key: &str, tenth: u64, tenant: &Tenant) -> Result<()> {
        static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new("share_out", &[include_str!("share_out.lua")]));
        // The braces put them in the slot of `key`.
        let all = format!("nh:share:{{{key}}}");
        let keys = [key, &all, &format!("{all}:{tenant}")];
        let is_granted = self.redis.run(&SCRIPT, &keys, |c| c.arg(tenth).arg(LAST_TENTH_SHARE)).await?;
        if is_granted { Ok(()) } else { Err(limit.refusal()) }
    }

    /// Adds to a counter, and gives its value and the time left in its window.
    async fn count(&self, limit: Limit, key: &str, hits: i64) -> Result<(i64, Duration)> {
        let mut pipeline = redis::Pipeline::with_capacity(3);
        pipeline.cmd("INCRBY").arg(key).arg(hits);
        pipeline.cmd("EXPIRE").arg(key).arg(limit.window()).arg("NX").ignore();
        if hits > 1 {
            pipeline.cmd("PTTL").arg(key);
        }
        let answers: Vec<i64> = self.redis.pipeline(&pipeline).instrument(redis_span(limit.name())).await?;
        Ok((answers[0], Duration::from_millis(answers.get(1).map_or(0, |left| (*left).max(0) as u64))))
    }
}

fn key(limit: Limit, subject: &str, mode: Mode) -> String {
    ["nh:limit:", limit.name(), if mode == Mode::Live { ":" } else { ".test:" }, subject].concat()
}
