//! Sites, agents and keys: Postgres is the truth, and each replica keeps what it uses under a short lease.

mod entries;
mod lease;
mod write;

use std::sync::Arc;

use crate::telemetry::{Peer, Traced};
pub use entries::{Agent, AgentStatus, Key, KeyStatus, Site, SiteSecret, SiteStatus};
use entries::{Entry, Name};
use moka::sync::Cache;
use notahuman_protocol::{
    Code, Timestamp,
    id::{AgentId, KeyId, SiteKey},
    secret::Secret,
};
use parking_lot::Mutex;
use sqlx::PgPool;
pub use write::Write;

use crate::{Result, stores::Redis};

const MAX_BYTES: u64 = 128 << 20;
const MAX_MISSES: u64 = 10_000;

pub struct Registry {
    db: PgPool,
    redis: Redis,
    found: Cache<String, Entry>,
    /// Apart from `found`, so that a flood of unknown names evicts nothing real.
    missing: Cache<String, ()>,
    /// Counts the catch-ups that dropped anything. Held while the caches are changed.
    epoch: Mutex<u64>,
    lease: lease::Lease,
}

impl Registry {
    pub fn new(db: PgPool, redis: Redis) -> Self {
        Self {
            db,
            redis,
            found: Cache::builder().max_capacity(MAX_BYTES).weigher(|_, entry: &Entry| entry.weight()).build(),
            missing: Cache::new(MAX_MISSES),
            epoch: Mutex::new(0),
            lease: lease::Lease::default(),
        }
    }

    pub async fn site(&self, key: &SiteKey) -> Result<Option<Arc<Site>>> {
        Ok(match self.get(Name::Site(key)).await? {
            Some(Entry::Site(site)) => Some(site),
            _ => None,
        })
    }

    /// The site, if it may be verified for.
    pub async fn active_site(&self, key: &SiteKey) -> Result<Arc<Site>> {
        let site = self.site(key).await?.ok_or(Code::SiteUnknown)?;
        if site.status == SiteStatus::Active { Ok(site) } else { Err(Code::SiteDisabled.into()) }
    }

    pub async fn secret(&self, secret: &Secret, now: Timestamp) -> Result<Arc<SiteSecret>> {
        match self.get(Name::Secret(&secret.hash())).await? {
            Some(Entry::Secret(secret)) if secret.expires_at.is_none_or(|end| now < end) => Ok(secret),
            _ => Err(Code::SecretInvalid.into()),
        }
    }

    /// The key, if it is this agent's.
    pub async fn key(&self, agent: &str, id: &KeyId) -> Result<Option<Arc<Key>>> {
        Ok(match self.get(Name::Key(id)).await? {
            Some(Entry::Key(key)) if key.agent.id.as_str() == agent => Some(key),
            _ => None,
        })
    }

    /// The key with this thumbprint, if it was ever active.
    pub async fn key_by_thumbprint(&self, thumbprint: &str) -> Result<Option<Arc<Key>>> {
        Ok(match self.get(Name::Thumbprint(thumbprint)).await? {
            Some(Entry::Key(key)) => Some(key),
            _ => None,
        })
    }

    pub async fn agent(&self, id: &AgentId) -> Result<Option<Arc<Agent>>> {
        Ok(match self.get(Name::Agent(id)).await? {
            Some(Entry::Agent(agent)) => Some(agent),
            _ => None,
        })
    }

    async fn get(&self, name: Name<'_>) -> Result<Option<Entry>> {
        self.hold_lease().await?;
        let cached_as = name.cached_as();
        if let Some(entry) = self.found.get(&cached_as) {
            return Ok(Some(entry));
        }
        if self.missing.get(&cached_as).is_some() {
            return Ok(None);
        }
        let began_in = *self.epoch.lock();
        let entry = Box::pin(name.load(&self.db).traced(Peer::Postgres, "registry.read")).await?;
        // What was read before a catch-up may be the very thing that it dropped: good for this request alone.
        let epoch = self.epoch.lock();
        match &entry {
            _ if *epoch != began_in => {}
            Some(entry) => self.found.insert(cached_as, entry.clone()),
            None => self.missing.insert(cached_as, ()),
        }
        Ok(entry)
    }

    /// Drops these names, or with `None` everything.
    fn forget(&self, names: Option<Vec<String>>) {
        let mut epoch = self.epoch.lock();
        *epoch += 1;
        let everything = || self.found.iter().map(|(name, _)| name).chain(self.missing.iter().map(|(name, ())| name));
        for name in names.unwrap_or_else(|| everything().map(|name| name.to_string()).collect()) {
            self.found.invalidate(&name);
            self.missing.invalidate(&name);
        }
    }
}
