//! The reader's side of the lease: cached entries are trusted for [`LEASE`] from the start of the last check.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use crate::telemetry::{Peer, Traced};
use parking_lot::Mutex;
use uuid::Uuid;

use super::Registry;
use crate::{Error, Result, stores::Script};

pub(super) const LEASE: Duration = Duration::from_millis(100);
/// This long before a lease ends, one request renews it while the others go on, so that they do not all wait at its end.
const RENEW_EARLY: Duration = Duration::from_millis(25);
/// The advisory lock that a writer holds from before it advances the mark until it commits.
pub(super) const WRITER_LOCK: i64 = 0x6e68_7265_6769_7374;
/// How many changes Postgres keeps. A replica that is further behind drops everything.
pub(super) const CHANGES_KEPT: i64 = 2000;

#[derive(Default)]
pub(super) struct Lease {
    until: Mutex<Option<Instant>>,
    /// The mark as of the last complete catch-up. Locked by whoever is checking.
    mark: tokio::sync::Mutex<Option<String>>,
    version: Mutex<(i64, Uuid)>,
}

impl Registry {
    pub(super) async fn hold_lease(&self) -> Result<()> {
        let asked_at = Instant::now();
        if self.is_leased_at(asked_at + RENEW_EARLY) { Ok(()) } else { Box::pin(self.renew(asked_at)).await }
    }

    fn is_leased_at(&self, time: Instant) -> bool {
        self.lease.until.lock().is_some_and(|until| time < until)
    }

    async fn renew(&self, asked_at: Instant) -> Result<()> {
        if self.is_leased_at(asked_at) {
            if let Ok(mut recorded) = self.lease.mark.try_lock() {
                // This request is within the lease, whatever comes of it.
                let _ = self.check(&mut recorded).await;
            }
            return Ok(());
        }
        let mut recorded = self.lease.mark.lock().await;
        if self.is_leased_at(asked_at) { Ok(()) } else { self.check(&mut recorded).await }
    }

    async fn check(&self, recorded: &mut Option<String>) -> Result<()> {
        let began = Instant::now();
        let mark = Some(self.mark(false).await?);
        if mark != *recorded {
            // A writer that still has the lock has advanced the mark but not committed, so the next check must look again.
            let no_writer = sqlx::query_scalar("select pg_try_advisory_xact_lock_shared($1)").bind(WRITER_LOCK);
            let is_complete: bool = no_writer.fetch_one(&self.db).await?;
            self.catch_up().traced(Peer::Postgres, "registry.catch_up").await?;
            *recorded = mark.filter(|_| is_complete);
        }
        *self.lease.until.lock() = Some(began + LEASE);
        Ok(())
    }

    pub(super) async fn mark(&self, advance: bool) -> Result<String> {
        static MARK: LazyLock<Script> = LazyLock::new(|| Script::new("mark", include_str!("mark.lua")));
        let seed = rand::random::<u64>() >> 2;
        Ok(self.redis.run(&MARK, &["nh:registry"], |c| c.arg(seed).arg(advance)).await?)
    }

    /// Drops what has changed since this replica's version. Two may run at once: the worst is dropping twice.
    async fn catch_up(&self) -> Result<()> {
        let own = *self.lease.version.lock();
        let changes: Vec<(i64, Uuid, Vec<String>)> = sqlx::query_as(
            "select version, id, names from registry_changes
             where version = (select max(version) from registry_changes)
                or version >= $1 and exists (select from registry_changes where version = $1 and id = $2)
             order by version",
        )
        .bind(own.0)
        .bind(own.1)
        .fetch_all(&self.db)
        .await?;
        let (Some(first), Some(last)) = (changes.first(), changes.last()) else {
            return Err(Error::unavailable("postgres", "registry_changes is empty"));
        };
        let (knows_own, latest) = ((first.0, first.1) == own, (last.0, last.1));
        if latest != own {
            self.forget(knows_own.then(|| changes.into_iter().skip(1).flat_map(|(_, _, names)| names).collect()));
            *self.lease.version.lock() = latest;
        }
        Ok(())
    }

    /// Catches up every five seconds, for the changes that no mark announces, such as a restore. Never returns.
    pub async fn follow(&self) {
        loop {
            // A failure is logged where it is raised, and verification goes on without Postgres.
            let _ = tokio::time::timeout(Duration::from_secs(2), self.catch_up()).await;
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }
}
