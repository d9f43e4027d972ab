//! Removing an erased organisation's history. A pass is made of short statements, and is safe to repeat.
//!
//! Events arrive late when NATS or Postgres was away, so passes go on, ever further apart, for over a month.

use std::{convert::Infallible, time::Duration};

use notahuman_accounts as accounts;
use notahuman_audit as audit;
use notahuman_common::Result;
use notahuman_events as events;
use notahuman_organizations as organizations;
use notahuman_protocol::Timestamp;
use notahuman_registry as registry;
use notahuman_webhooks::{self as webhooks, erasure::Erased};
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

const POLL_EVERY: Duration = Duration::from_secs(2);
/// After this, another replica takes over from one that has died.
const LEASE: Duration = Duration::from_secs(30);
/// Seconds from each pass to the next. The first outlasts any request that was under way.
const WAITS: [i32; 11] = [3, 15, 60, 300, 1800, 3600, 14_400, 86_400, 259_200, 604_800, 2_592_000];
/// The passes that look for text wherever it may be. Later ones do so only if they find late events.
const FULL_PASSES: i32 = 2;

#[derive(sqlx::FromRow)]
struct Erasure {
    organization_id: Uuid,
    is_account: bool,
    subjects: Vec<String>,
    addresses: Vec<String>,
    passes: i32,
    created_at: Timestamp,
}

pub(super) async fn schedule(
    db: &mut PgConnection,
    organization: Uuid,
    subjects: &[String],
    addresses: Option<&[String]>,
) -> Result<()> {
    let insert =
        sqlx::query("insert into erasures (organization_id, is_account, subjects, addresses) values ($1, $2, $3, $4)");
    insert
        .bind(organization)
        .bind(addresses.is_some())
        .bind(subjects)
        .bind(addresses.unwrap_or_default())
        .execute(db)
        .await?;
    Ok(())
}

/// Never returns. Any number of replicas may run it.
pub async fn run(db: &PgPool) {
    loop {
        // A failure is logged where it is raised, and the pass comes due again when its lease ends.
        match claim(db).await {
            Ok(Some(erasure)) => tokio::select! {
                _ = erasure.pass(db) => {}
                _ = erasure.keep_lease(db) => {}
            },
            _ => tokio::time::sleep(POLL_EVERY).await,
        }
    }
}

async fn claim(db: &PgPool) -> Result<Option<Erasure>> {
    let claim = sqlx::query_as(
        "update erasures set due_at = now() + make_interval(secs => $1)
         where organization_id = (select organization_id from erasures where due_at <= now() order by passes, due_at limit 1 for update skip locked)
         returning organization_id, is_account, subjects, addresses, passes, created_at",
    );
    Ok(claim.bind(LEASE.as_secs_f64()).fetch_optional(db).await?)
}

impl Erasure {
    async fn keep_lease(&self, db: &PgPool) -> Result<Infallible> {
        loop {
            tokio::time::sleep(LEASE / 3).await;
            let renew = sqlx::query(
                "update erasures set due_at = now() + make_interval(secs => $3) where organization_id = $1 and passes = $2",
            );
            renew.bind(self.organization_id).bind(self.passes).bind(LEASE.as_secs_f64()).execute(db).await?;
        }
    }

    async fn pass(&self, db: &PgPool) -> Result<()> {
        let id = self.organization_id;
        let addresses = accounts::erasure::unclaimed(db, &self.addresses).await?;
        if self.is_account {
            accounts::erasure::erase_account(&mut *db.acquire().await?, id).await?;
        }
        accounts::erasure::erase_mail(db, id, &addresses).await?;
        organizations::erasure::erase_addresses(db, &addresses, self.created_at).await?;
        audit::erasure::erase_addresses(db, &addresses, self.created_at).await?;
        audit::erasure::erase_log(db, id).await?;

        self.erase_subjects(db, &[&self.subjects[..], &[id.to_string()]].concat(), &addresses).await?;
        let mut deleted = audit::erasure::deleted_subjects(db, id, "").await?;
        while let Some(last) = deleted.last() {
            self.erase_subjects(db, &deleted, &[]).await?;
            deleted = audit::erasure::deleted_subjects(db, id, last).await?;
        }
        self.finish(db).await
    }

    async fn erase_subjects(&self, db: &PgPool, ids: &[String], addresses: &[String]) -> Result<()> {
        registry::erasure::erase_remains(db, ids).await?;
        if events::erasure::erase(db, ids).await? > 0 || self.passes < FULL_PASSES {
            webhooks::erasure::erase(db, &Erased { ids, addresses }).await?;
        }
        Ok(())
    }

    async fn finish(&self, db: &PgPool) -> Result<()> {
        let Some(wait) = WAITS.get(self.passes as usize) else {
            audit::erasure::delete_log(db, self.organization_id).await?;
            sqlx::query("delete from erasures where organization_id = $1")
                .bind(self.organization_id)
                .execute(db)
                .await?;
            return Ok(());
        };
        let next = sqlx::query(
            "update erasures set passes = $2, due_at = now() + make_interval(secs => $3),
                 addresses = case when $2 < $4 then addresses else '{}' end
             where organization_id = $1",
        );
        next.bind(self.organization_id).bind(self.passes + 1).bind(wait).bind(FULL_PASSES).execute(db).await?;
        if self.passes + 1 == FULL_PASSES {
            tracing::info!(organization = %self.organization_id, "erased");
        }
        Ok(())
    }
}
