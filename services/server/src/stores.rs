//! Waiting for stores that are not up yet, which is how every deployment starts.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use notahuman_common::stores::{Redis, postgres};
use sqlx::PgPool;

pub async fn wait_for_redis(redis: &Redis) -> anyhow::Result<()> {
    let fitness = wait_for("NOTAHUMAN_REDIS_URL", || async { Ok(redis.check_fitness().await?) }).await;
    fitness.map_err(|why| anyhow!("NOTAHUMAN_REDIS_URL cannot be used: {why}"))
}

pub async fn wait_for_schema(db: &PgPool) {
    let check = || async {
        reach(db).await?;
        ensure!(postgres::is_migrated(db).await?, "the schema is out of date: run `notahuman-server migrate`");
        Ok(())
    };
    wait_for("NOTAHUMAN_DATABASE_URL", check).await;
}

pub async fn migrate(db: &PgPool) -> anyhow::Result<()> {
    wait_for("NOTAHUMAN_DATABASE_URL", || reach(db)).await;
    postgres::migrate(db).await.context("could not migrate")
}

/// Connects outside the pool, which would retry in silence and then report only that it timed out.
async fn reach(db: &PgPool) -> anyhow::Result<()> {
    use sqlx::{ConnectOptions, Connection};
    Ok(db.connect_options().connect().await?.close().await?)
}

async fn wait_for<T, F: Future<Output = anyhow::Result<T>>>(setting: &str, attempt: impl Fn() -> F) -> T {
    let mut next_warning = Instant::now() + Duration::from_secs(2);
    loop {
        match tokio::time::timeout(Duration::from_secs(5), attempt()).await.context("no answer").flatten() {
            Ok(answer) => return answer,
            Err(cause) if Instant::now() >= next_warning => {
                tracing::warn!(setting, %cause, "waiting for a store");
                next_warning = Instant::now() + Duration::from_secs(10);
            }
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
