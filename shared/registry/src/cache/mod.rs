//! What a replica keeps of the registry, and how it learns of changes.

mod entries;
mod lease;
mod write;

use std::{collections::VecDeque, sync::Arc};

use entries::{ENTRY_BYTES, Entry};
use futures_util::FutureExt;
use moka::sync::Cache;
use notahuman_common::{
    Result,
    fair::{FairCache, Tenant, Turns},
    limits::{Limit, Limits},
    network::Network,
    stores::Redis,
};
use notahuman_protocol::{
    Code, Timestamp,
    id::{AgentId, KeyId, SiteKey},
    secret::Secret,
};
use parking_lot::Mutex;
use sqlx::PgPool;
use uuid::Uuid;

use crate::{KeyStatus, SiteStatus};

pub use entries::{CacheName, CachedAgent, CachedKey, CachedProfile, CachedSite, SiteSecret};
pub use write::Write;

const MAX_BYTES: usize = 96 << 20;
const MAX_MISSES: u64 = 10_000;

pub struct Registry {
    pub(crate) db: PgPool,
    pub(crate) limits: Arc<Limits>,
    pub(crate) queues: crate::queues::Queues,
    redis: Redis,
    found: FairCache<Entry>,
    /// Apart from `found`, so that a flood of unknown names evicts nothing real.
    missing: Cache<String, ()>,
    /// Counts the catch-ups that dropped anything. Held while the caches are changed.
    epoch: Mutex<u64>,
    /// Names that were in use when a change dropped them, and have yet to be read again.
    dropped: Mutex<VecDeque<String>>,
    lease: lease::Lease,
    writers: Turns<Uuid>,
}

impl Registry {
    pub fn new(db: PgPool, redis: Redis, limits: Arc<Limits>) -> Self {
        Self {
            db,
            limits,
            queues: Default::default(),
            redis,
            found: FairCache::new(MAX_BYTES),
            missing: Cache::new(MAX_MISSES),
            epoch: Mutex::new(0),
            dropped: Mutex::default(),
            lease: lease::Lease::default(),
            writers: Turns::new(1),
        }
    }

    pub async fn site(&self, key: &SiteKey) -> Result<Option<Arc<CachedSite>>> {
        Ok(match self.get(CacheName::Site(key)).await? {
            Some(Entry::Site(site)) => Some(site),
            _ => None,
        })
    }

    /// The site, if it may be verified for.
    pub async fn active_site(&self, key: &SiteKey) -> Result<Arc<CachedSite>> {
        let site = self.site(key).await?.ok_or(Code::SiteUnknown)?;
        if site.status == SiteStatus::Active { Ok(site) } else { Err(Code::SiteDisabled.into()) }
    }

    pub async fn secret(&self, secret: &Secret, now: Timestamp) -> Result<Arc<SiteSecret>> {
        match self.get(CacheName::Secret(&secret.hash())).await? {
            Some(Entry::Secret(secret)) if secret.expires_at.is_none_or(|end| now < end) => Ok(secret),
            _ => Err(Code::SecretInvalid.into()),
        }
    }

    /// The key, if it is this agent's.
    pub async fn key(&self, agent: &str, id: &KeyId) -> Result<Option<Arc<CachedKey>>> {
        Ok(self.key_named(CacheName::Key(id)).await?.filter(|key| key.agent.id.as_str() == agent))
    }

    /// The key with this thumbprint, if it was ever active.
    pub async fn key_by_thumbprint(&self, thumbprint: &str) -> Result<Option<Arc<CachedKey>>> {
        self.key_named(CacheName::Thumbprint(thumbprint)).await
    }

    async fn key_named(&self, name: CacheName<'_>) -> Result<Option<Arc<CachedKey>>> {
        let Some(Entry::Key(key)) = self.get(name).await? else { return Ok(None) };
        if key.expires_at.is_none() {
            return Ok(Some(key));
        }
        // A change to an agent does not outdate its hundreds of short-lived keys, so their copy of it may be stale.
        let present = self.agent(&key.agent.id).await?;
        Ok(present.map(|present| Arc::new(CachedKey { id: key.id.clone(), agent: present.agent.clone(), ..*key })))
    }

    /// The agent's active keys, but for short-lived ones.
    pub async fn permanent_keys(&self, agent: &CachedProfile) -> Result<Vec<Arc<CachedKey>>> {
        let mut keys = Vec::new();
        // A key's own entry has the last word, as an older replica outdates only that when it revokes the key.
        for id in &agent.key_ids {
            keys.extend(self.key(agent.id.as_str(), id).await?.filter(|key| key.status == KeyStatus::Active));
        }
        Ok(keys)
    }

    pub async fn agent(&self, id: &AgentId) -> Result<Option<Arc<CachedProfile>>> {
        Ok(match self.get(CacheName::Agent(id)).await? {
            Some(Entry::Agent(agent)) => Some(agent),
            _ => None,
        })
    }

    /// Charges `network` if looking `name` up will read Postgres. For lookups that come before any other limit.
    pub fn charge_lookup(&self, network: &Network, name: CacheName<'_>) -> Result<()> {
        let name = name.cached_as();
        if self.found.get(&name).is_some() || self.missing.contains_key(&name) {
            return Ok(());
        }
        self.limits.by_network_here(Limit::LookupsNetwork, network)
    }

    /// Keeps the knowledge that a directory's key is not registered, which its agent needs while Postgres is away, out
    /// of reach of a flood of made-up names.
    pub fn keep_unregistered(&self, thumbprint: &str, host: &Tenant) {
        let name = CacheName::Thumbprint(thumbprint).cached_as();
        if self.missing.contains_key(&name) {
            let _epoch = self.epoch.lock();
            if self.missing.remove(&name).is_some() {
                self.found.insert(&name, Entry::Unregistered(host.clone()), host.clone(), ENTRY_BYTES);
            }
        }
    }

    async fn get(&self, name: CacheName<'_>) -> Result<Option<Entry>> {
        self.hold_lease().await?;
        self.read_through(name.cached_as()).await
    }

    async fn read_through(&self, cached_as: String) -> Result<Option<Entry>> {
        if let Some(entry) = self.found.get(&cached_as) {
            return Ok(Some(entry));
        }
        if self.missing.get(&cached_as).is_some() {
            return Ok(None);
        }
        let began_in = *self.epoch.lock();
        let entry = entries::load(&self.db, &cached_as).boxed().await?;
        // What was read before a catch-up may be the very thing that it dropped: good for this request alone.
        let epoch = self.epoch.lock();
        match &entry {
            _ if *epoch != began_in => {}
            Some(entry) => self.found.insert(&cached_as, entry.clone(), entry.tenant(), entry.bytes()),
            None => self.missing.insert(cached_as, ()),
        }
        Ok(entry)
    }

    /// Drops these names, or with `None` everything.
    fn forget(&self, names: Option<Vec<String>>) {
        let mut epoch = self.epoch.lock();
        *epoch += 1;
        if names.is_none() {
            self.missing.iter().for_each(|(name, ())| self.missing.invalidate(&*name));
        }
        for name in names.unwrap_or_else(|| self.found.names()) {
            self.missing.invalidate(&name);
            if self.found.remove(&name) {
                self.dropped.lock().push_back(name);
            }
        }
    }
}
