//! The reader's side of the lease: cached entries are trusted for [`LEASE`] from the start of the last check.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use notahuman_common::{Error, Result, stores::Script};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tracing::instrument;
use uuid::Uuid;

use super::Registry;

pub(super) const LEASE: Duration = Duration::from_millis(100);
/// How often the changes that no mark announces, such as a restore, are looked for.
const CATCH_UP_EVERY: Duration = Duration::from_secs(5);
/// The advisory lock that a writer holds from before it advances the mark until it commits.
pub(super) const WRITER_LOCK: i64 = 0x6e68_7265_6769_7374;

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
        if self.is_leased_at(asked_at) { Ok(()) } else { self.renew(asked_at).boxed().await }
    }

    fn is_leased_at(&self, time: Instant) -> bool {
        self.lease.until.lock().is_some_and(|until| time < until)
    }

    async fn renew(&self, asked_at: Instant) -> Result<()> {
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
            self.catch_up().await?;
            *recorded = mark.filter(|_| is_complete);
        }
        *self.lease.until.lock() = Some(began + LEASE);
        Ok(())
    }

    pub(super) async fn mark(&self, advance: bool) -> Result<String> {
        static MARK: LazyLock<Script> = LazyLock::new(|| Script::new("mark", &[include_str!("mark.lua")]));
        let seed = rand::random::<u64>() >> 2;
        Ok(self.redis.run(&MARK, &["nh:registry"], |c| c.arg(seed).arg(advance)).await?)
    }

    /// Drops what has changed since this replica's version. Two may run at once: the worst is dropping twice.
    #[instrument(name = "registry.catch_up", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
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

    /// Keeps this replica up to date whether or not it has requests, so that it can go on when Postgres goes away.
    /// Never returns.
    pub async fn follow(self: Arc<Self>) {
        tokio::join!(
            repeat(LEASE / 2, || async { self.check(&mut *self.lease.mark.lock().await).await }),
            repeat(LEASE / 2, || self.reload_dropped()),
            repeat(CATCH_UP_EVERY, || self.catch_up()),
        );
    }

    async fn reload_dropped(&self) -> Result<()> {
        let next = || self.dropped.lock().front().cloned();
        while let Some(name) = next() {
            let began_in = *self.epoch.lock();
            self.read_through(name).await?;
            // Otherwise it was not kept.
            if *self.epoch.lock() == began_in {
                self.dropped.lock().pop_front();
            }
        }
        Ok(())
    }
}

/// A failure is logged where it is raised.
async fn repeat<F: Future<Output = Result<()>>>(pause: Duration, work: impl Fn() -> F) {
    loop {
        let has_failed = matches!(timeout(Duration::from_secs(2), work()).await, Ok(Err(_)));
        sleep(if has_failed { pause.max(LEASE * 5) } else { pause }).await;
    }
}
