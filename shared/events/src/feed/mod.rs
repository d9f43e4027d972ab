//! Reading events, for the events service and for management's pages and `recent` lists.

mod list;
mod summary;
mod usage;

use std::{sync::Arc, time::Duration};

use notahuman_common::{Error, Result, fair::Turns};
use notahuman_protocol::{Code, Timestamp, id::SiteId};
use notahuman_registry::owners::{self, Owned};
use sqlx::{PgPool, Postgres, Transaction};
use tokio::sync::{Semaphore, mpsc};
use tracing::{Instrument, instrument};
use uuid::Uuid;

pub use list::{Event, Filter, Page};
pub use summary::{Bucket, Failure, Period, Summary, TopAgent};
pub use usage::{Counts, Requests, Usage, UsageByAgent, UsageRow};

/// With the default `work_mem`, adding up 100,000 agents spills to disk. Compiling a query takes longer than it saves.
const BEGIN: &str = "begin; set local statement_timeout = '2.5s'; set local work_mem = '16MB'; set local jit = off";

/// A read's cost grows with its organisation's history, so only a few run at once, and fewer for one organisation.
pub struct Feeds {
    db: PgPool,
    by_owner: Turns<Uuid>,
    in_all: Arc<Semaphore>,
}

/// Whether anything has been verified yet.
#[derive(Clone, sqlx::FromRow)]
pub struct FirstUse {
    /// At one of the sites, in either mode.
    pub has_verified: bool,
    /// In live mode, at one of the sites or by one of the agents.
    pub has_traffic: bool,
}

impl Feeds {
    pub fn new(db: PgPool) -> Self {
        Self { db, by_owner: Turns::new(2), in_all: Arc::new(Semaphore::new(6)) }
    }

    /// The organisation's events, newest first.
    pub async fn list(&self, owner: Uuid, filter: &Filter) -> Result<Page> {
        let filter = filter.clone();
        self.in_turn(owner, |db, owned| list::read_page(db, owned, filter)).await
    }

    pub async fn summarise(&self, owner: Uuid, period: Period) -> Result<Summary> {
        self.in_turn(owner, move |db, owned| summary::read_summary(db, owned, period)).await
    }

    /// The requests to one of the organisation's sites, in the hours that begin at `since` or later.
    pub async fn usage(&self, owner: Uuid, site: &SiteId, since: Timestamp) -> Result<Usage> {
        self.at_site(owner, site, move |db, site| usage::read_usage(db, site, since)).await
    }

    /// The totals of the same requests, and those of the `agents` busiest agents.
    pub async fn usage_by_agent(
        &self,
        owner: Uuid,
        site: &SiteId,
        since: Timestamp,
        agents: i64,
    ) -> Result<UsageByAgent> {
        self.at_site(owner, site, move |db, site| usage::read_by_agent(db, site, since, agents)).await
    }

    /// Whether adding those requests up would read more than `rows` rows. The caller has checked whose site it is.
    pub async fn usage_exceeds(&self, site: &SiteId, since: Timestamp, rows: i64) -> Result<bool> {
        usage::exceeds(&self.db, site, since, rows).await
    }

    /// Sends the same requests of `agents`, or of all agents, in no order. `since` is a whole hour.
    pub async fn send_requests(
        &self,
        owner: Uuid,
        site: &SiteId,
        since: Timestamp,
        agents: Option<Vec<String>>,
        batches: mpsc::Sender<Vec<Requests>>,
    ) -> Result<()> {
        self.at_site(owner, site, move |db, site| usage::send_requests(db, site, since, agents, batches)).await
    }

    /// For each of `sites` that the agent has visited in 30 days: its id, and the proofs verified and rejected.
    #[instrument(name = "events.counts_by_site", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
    pub async fn counts_by_site(&self, sites: &[&str], agent: &str) -> Result<Vec<(String, i64, i64)>> {
        Ok(sqlx::query_as(include_str!("by_site.sql")).bind(sites).bind(agent).fetch_all(&self.db).await?)
    }

    #[instrument(name = "events.first_use", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
    pub async fn first_use(&self, sites: &[String], agents: &[String]) -> Result<FirstUse> {
        Ok(sqlx::query_as(include_str!("first_use.sql")).bind(sites).bind(agents).fetch_one(&self.db).await?)
    }

    async fn at_site<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        &self,
        owner: Uuid,
        site: &SiteId,
        read: impl FnOnce(Transaction<'static, Postgres>, SiteId) -> F + Send + 'static,
    ) -> Result<T> {
        let site = site.clone();
        self.in_turn(owner, |db, owned| async move {
            let is_own = owned.sites.iter().any(|id| id == site.as_str());
            if is_own { read(db, site).await } else { Err(Code::NotFound.into()) }
        })
        .await
    }

    async fn in_turn<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        &self,
        owner: Uuid,
        read: impl FnOnce(Transaction<'static, Postgres>, Owned) -> F + Send + 'static,
    ) -> Result<T> {
        let permits = (self.by_owner.wait(owner).await, self.in_all.clone().acquire_owned().await);
        let mut db = self.db.begin_with(BEGIN).await?;
        let owned = owners::owned(&mut db, owner).await?;
        // A task of its own keeps the permits for as long as Postgres works, even if the request has been given up.
        let read = async move {
            let _permits = permits;
            tokio::time::timeout(Duration::from_secs(6), read(db, owned)).await
        };
        tokio::spawn(read.in_current_span())
            .await
            .map_err(|cause| Error::unavailable("server", cause))?
            .map_err(|cause| Error::unavailable("postgres", cause))?
    }
}
