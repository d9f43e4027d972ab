//! A site's requests, by agent, action, method and outcome.

use futures_util::{StreamExt, TryStreamExt};
use notahuman_common::Result;
use notahuman_protocol::{Timestamp, id::SiteId, usage::UsageOutcome, verification::Method};
use serde::Serialize;
use sqlx::{Postgres, Transaction};
use tokio::sync::mpsc;
use tracing::instrument;
use utoipa::ToSchema;

const MAX_ROWS: usize = 10_000;
const BATCH: usize = 2000;

#[derive(Serialize, ToSchema)]
pub struct Usage {
    /// The largest count first.
    pub usage: Vec<UsageRow>,
    /// Whether there are more than these 10,000 rows.
    pub truncated: bool,
}

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct UsageRow {
    /// Null for an anonymous request. With a null `action`, it is one that was beyond the limit `usage.tenant`.
    pub agent_id: Option<String>,
    pub action: Option<String>,
    pub method: Option<Method>,
    pub outcome: UsageOutcome,
    pub count: i64,
}

/// A site's requests, whatever their action and method.
#[derive(Default)]
pub struct UsageByAgent {
    /// Of all requests.
    pub totals: Counts,
    /// The busiest first.
    pub busiest: Vec<(String, Counts)>,
}

/// By [`UsageOutcome`].
pub type Counts = [i64; 4];

/// The requests of one agent that a policy cannot tell apart.
#[derive(sqlx::FromRow)]
pub struct Requests {
    pub agent_id: String,
    pub action: String,
    pub method: Method,
    pub count: i64,
}

#[instrument(name = "events.usage", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(super) async fn read_usage(
    mut db: Transaction<'static, Postgres>,
    site: SiteId,
    since: Timestamp,
) -> Result<Usage> {
    let rows = sqlx::query_as(
        "select nullif(agent_id, '') as agent_id, nullif(action, '') as action, nullif(method, '') as method, outcome,
             sum(count::float8)::bigint as count
         from site_usage u where site_id = $1 and hour >= $2
         group by u.agent_id, u.action, u.method, outcome order by 5 desc, 1, 2, 3, 4 limit $3",
    );
    let mut usage = rows.bind(site).bind(since).bind(MAX_ROWS as i64 + 1).fetch_all(&mut *db).await?;
    let truncated = usage.len() > MAX_ROWS;
    usage.truncate(MAX_ROWS);
    Ok(Usage { usage, truncated })
}

#[instrument(name = "events.usage_by_agent", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(super) async fn read_by_agent(
    mut db: Transaction<'static, Postgres>,
    site: SiteId,
    since: Timestamp,
    agents: i64,
) -> Result<UsageByAgent> {
    let rows = sqlx::query_as(include_str!("usage_by_agent.sql")).bind(site).bind(since).bind(agents);
    let rows: Vec<(Option<String>, Counts)> = rows.fetch_all(&mut *db).await?;
    let mut usage = UsageByAgent::default();
    for (agent, counts) in rows {
        match agent {
            Some(agent) => usage.busiest.push((agent, counts)),
            None => usage.totals = counts,
        }
    }
    Ok(usage)
}

#[instrument(name = "events.usage_exceeds", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(super) async fn exceeds(db: &sqlx::PgPool, site: &SiteId, since: Timestamp, rows: i64) -> Result<bool> {
    let beyond = sqlx::query_scalar(
        "select exists (select from site_usage where site_id = $1 and hour >= $2 order by hour offset $3)",
    );
    Ok(beyond.bind(site).bind(since).bind(rows).fetch_one(db).await?)
}

#[instrument(name = "events.requests", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(super) async fn send_requests(
    mut db: Transaction<'static, Postgres>,
    site: SiteId,
    since: Timestamp,
    agents: Option<Vec<String>>,
    batches: mpsc::Sender<Vec<Requests>>,
) -> Result<()> {
    macro_rules! requests {
        ($condition:literal) => {
            sqlx::query_as(concat!(
                "select agent_id, action, method, sum(count::float8)::bigint as count from site_usage
                 where site_id = $1 and agent_id <> '' and action <> '' and method <> '' and ",
                $condition,
                " group by 1, 2, 3"
            ))
            .bind(&site)
            .bind(since)
        };
    }
    let query = match agents {
        // With each hour named, the index leads straight to the agents' rows.
        Some(agents) => requests!(
            "hour = any(array(select generate_series($2, now() + '1 hour', '1 hour'))) and agent_id = any($3)"
        )
        .bind(agents),
        None => requests!("hour >= $2"),
    };
    let mut rows = query.fetch(&mut *db).try_chunks(BATCH);
    while let Some(batch) = rows.next().await {
        if batches.send(batch.map_err(|stopped| stopped.1)?).await.is_err() {
            break;
        }
    }
    Ok(())
}
