//! Which organisations cause the most work, for the operator.

use notahuman_common::Result;
use sqlx::PgPool;
use uuid::Uuid;

#[derive(sqlx::FromRow)]
pub struct Load {
    pub organization: Uuid,
    /// In either mode.
    pub site_events: i64,
    pub agent_events: i64,
    /// Live requests to its sites, with those that give no event.
    pub requests: i64,
}

/// By the sum of the three. It reads every event of the last `hours`.
pub async fn list(db: &PgPool, hours: i32, limit: i64) -> Result<Vec<Load>> {
    let heaviest = sqlx::query_as(
        "with pairs as (
             select site_id, agent_id, count(*) from events where created_at > now() - make_interval(hours => $1) group by 1, 2
         ), parts (organization, site_events, agent_events, requests) as (
             select owner_id, count, 0, 0 from pairs join sites on id = site_id
             union all select owner_id, 0, count, 0 from pairs join agents on id = agent_id where owner_id is not null
             union all select owner_id, 0, 0, count from site_usage join sites on id = site_id
                 where hour > now() - make_interval(hours => $1 + 1)
         )
         select organization, sum(site_events)::bigint as site_events, sum(agent_events)::bigint as agent_events,
             sum(requests)::bigint as requests
         from parts group by 1 order by sum(site_events + agent_events + requests) desc, 1 limit $2",
    );
    Ok(heaviest.bind(hours).bind(limit).fetch_all(db).await?)
}
