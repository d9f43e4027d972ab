//! A process's start with its stores: it waits for those that are not up yet, and refuses those that cannot be used.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use notahuman_common::stores::{Owner, Unfit, nats::Bus, postgres};
use notahuman_protocol::Timestamp;
use sqlx::PgPool;
use tokio::time::{sleep, timeout};

use crate::components::Components;

const DATABASE: &str = "NOTAHUMAN_DATABASE_URL";
const REDIS: &str = "NOTAHUMAN_REDIS_URL";
const NATS: &str = "NOTAHUMAN_NATS_URL";
const ATTEMPT_WITHIN: Duration = Duration::from_secs(5);
/// Shorter than an attempt, since a service starts without NATS.
const NATS_WITHIN: Duration = Duration::from_millis(4500);
const CLAIM_EVERY: Duration = Duration::from_secs(5);

pub async fn migrate(db: &PgPool, verifier_role: Option<&str>) -> Result<()> {
    wait_for(DATABASE, || postgres::check_fitness(db)).await?;
    postgres::migrate(db).await.context("could not migrate")?;
    if let Some(role) = verifier_role {
        postgres::grant_verifier(db, role.trim()).await.context("could not grant --verifier-role its rights")?;
    }
    Ok(())
}

pub async fn wait_for_schema(db: &PgPool) -> Result<()> {
    wait_for(DATABASE, || postgres::check_fitness(db)).await?;
    let check = || async {
        let mend = "run `notahuman-server migrate`, with --verifier-role if this is not the database's owner";
        ensure!(postgres::is_migrated(db).await?, "the schema is out of date, or not this role's to read: {mend}");
        // A restore makes the tables afresh, with the grants that the database gives by default.
        Ok(postgres::withhold_from_api(db).await?)
    };
    wait_for(DATABASE, check).await
}

/// Waits for Redis and Postgres, and marks Redis and the stream as this deployment's.
pub(crate) async fn open(components: &Components, bus: Option<&Bus>) -> Result<Owner> {
    let Components { issuer, db, redis, challenges, .. } = components;
    wait_for(REDIS, || async { Ok(redis.check_fitness().await??) }).await?;
    wait_for_schema(db).await?;
    let owner = wait_for(DATABASE, || async { Ok(Owner::read(issuer, db).await?) }).await?;
    if let Some(upgraded_at) = wait_for(DATABASE, || upgraded_for_domains_at(db)).await? {
        challenges.upgraded_at.get_or_init(|| upgraded_at);
    }
    wait_for(REDIS, || redis.claim(&owner)).await?;
    if let Some(bus) = bus {
        let claim_unless_away = || async {
            match timeout(NATS_WITHIN, bus.claim(&owner)).await {
                Ok(Err(cause)) if cause.is::<Unfit>() || bus.rejects_credentials() => Err(cause),
                // Whoever uses the stream checks it again.
                _ => Ok(()),
            }
        };
        wait_for(NATS, claim_unless_away).await?;
    }
    Ok(owner)
}

/// `None` if no site is older than domains, so that no replica from before them has tokens to check.
async fn upgraded_for_domains_at(db: &PgPool) -> Result<Option<Timestamp>> {
    let installed = "select installed_on from _sqlx_migrations
                     where version = 11 and exists (select from sites where created_at < installed_on)";
    Ok(sqlx::query_scalar(installed).fetch_optional(db).await?)
}

/// Marks the stores again after a flush of Redis or a restore of Postgres. Never returns.
pub(crate) async fn keep_claims(components: Arc<Components>, bus: Option<Bus>, mut owner: Owner) {
    let Components { issuer, db, redis, .. } = &*components;
    let report = |setting: &str, claimed: Result<()>| {
        if let Some(cause) = claimed.err().filter(|cause| cause.is::<Unfit>()) {
            tracing::error!(setting, %cause, "a store cannot be used");
        }
    };
    loop {
        sleep(CLAIM_EVERY).await;
        if let Ok(Ok(present)) = timeout(ATTEMPT_WITHIN, Owner::read(issuer, db)).await
            && present != owner
        {
            owner = present;
            if let Some(bus) = &bus {
                report(NATS, bus.claim(&owner).await);
            }
        }
        report(REDIS, redis.claim(&owner).await);
    }
}

/// Tries until it works, or the store proves [`Unfit`].
async fn wait_for<T, F: Future<Output = Result<T>>>(setting: &str, attempt: impl Fn() -> F) -> Result<T> {
    let mut next_warning = Instant::now() + Duration::from_secs(2);
    loop {
        match timeout(ATTEMPT_WITHIN, attempt()).await.context("no answer").flatten() {
            Ok(answer) => return Ok(answer),
            Err(cause) if cause.is::<Unfit>() => bail!("{setting} cannot be used: {cause}"),
            Err(cause) if Instant::now() >= next_warning => {
                tracing::warn!(setting, %cause, "waiting for a store");
                next_warning = Instant::now() + Duration::from_secs(10);
            }
            Err(_) => {}
        }
        sleep(Duration::from_millis(100)).await;
    }
}
