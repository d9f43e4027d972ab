//! The writer's side of the lease: once [`Write::commit`] answers, no replica acts on what was there before.

use notahuman_audit::{self as audit, Author, Change};
use notahuman_common::{Result, stores::postgres};
use notahuman_protocol::{
    id::{AgentId, KeyId, SiteId, SiteKey},
    secret::Hash,
};
use sqlx::{PgConnection, Postgres, Transaction};
use tokio::sync::OwnedSemaphorePermit;
use tracing::instrument;

use super::{
    Registry,
    entries::CacheName,
    lease::{LEASE, WRITER_LOCK},
};

/// A transaction that holds the registry's lock, so its checks cannot race with another writer's.
pub struct Write<'a> {
    registry: &'a Registry,
    pub author: Author,
    transaction: Transaction<'static, Postgres>,
    outdated: Vec<String>,
    turn: OwnedSemaphorePermit,
}

impl Registry {
    /// Begins a change to what an organisation has. Its changes wait for one another here, and not at the lock.
    #[instrument(name = "registry.lock", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
    pub async fn write(&self, author: &Author) -> Result<Write<'_>> {
        let turn = self.writers.wait(author.organization).await;
        let mut transaction = postgres::begin(&self.db).await?;
        let lock = sqlx::query("select pg_advisory_xact_lock($1)").bind(WRITER_LOCK);
        lock.execute(&mut *transaction).await?;
        Ok(Write { registry: self, author: author.clone(), transaction, outdated: Vec::new(), turn })
    }
}

impl Write<'_> {
    pub fn db(&mut self) -> &mut PgConnection {
        &mut self.transaction
    }

    /// Outdates the site under both of its keys.
    pub(crate) async fn outdate_site(&mut self, id: &SiteId) -> Result<()> {
        let keys = sqlx::query_as("select site_key, test_site_key from sites where id = $1").bind(id);
        let (live, test): (SiteKey, SiteKey) = keys.fetch_one(self.db()).await?;
        self.outdated.extend([CacheName::Site(&live), CacheName::Site(&test)].map(|name| name.cached_as()));
        Ok(())
    }

    pub(crate) fn outdate_secrets(&mut self, hashes: &[Hash]) {
        self.outdated.extend(hashes.iter().map(|hash| CacheName::Secret(hash).cached_as()));
    }

    pub(crate) async fn outdate_secrets_of(&mut self, id: &SiteId) -> Result<()> {
        let secrets = sqlx::query_scalar("select hash from site_secrets where site_id = $1").bind(id);
        let secrets: Vec<Hash> = secrets.fetch_all(self.db()).await?;
        self.outdate_secrets(&secrets);
        Ok(())
    }

    /// Outdates the agent and its listed keys. An older key is revoked, so it is refused whatever is cached of its agent.
    pub(crate) async fn outdate_agent(&mut self, id: &AgentId) -> Result<()> {
        let keys = sqlx::query_as("select id, thumbprint from listed_keys($1)").bind(id);
        let keys: Vec<(KeyId, String)> = keys.fetch_all(self.db()).await?;
        self.outdated.push(CacheName::Agent(id).cached_as());
        for (id, thumbprint) in &keys {
            self.outdate_key(id, thumbprint);
        }
        Ok(())
    }

    pub(crate) fn outdate_key(&mut self, id: &KeyId, thumbprint: &str) {
        self.outdated.extend([CacheName::Key(id), CacheName::Thumbprint(thumbprint)].map(|name| name.cached_as()));
    }

    #[instrument(name = "registry.commit", skip_all)]
    pub async fn commit(self, change: Change) -> Result<()> {
        self.finish(Some(change)).await
    }

    /// For a write that is on record already.
    pub(crate) async fn commit_without_entry(self) -> Result<()> {
        self.finish(None).await
    }

    async fn finish(mut self, change: Option<Change>) -> Result<()> {
        self.outdated.sort_unstable();
        self.outdated.dedup();
        sqlx::query("select record_registry_change($1)").bind(&self.outdated).execute(&mut *self.transaction).await?;
        self.registry.mark(true).await?;
        match change {
            Some(change) => audit::commit(self.transaction, &self.author, change).await?,
            None => self.transaction.commit().await?,
        }
        drop(self.turn);
        tokio::time::sleep(LEASE).await;
        Ok(())
    }
}
