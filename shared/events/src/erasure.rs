//! Erasing the history of sites and agents that are gone.

use notahuman_common::Result;
use notahuman_protocol::{Timestamp, id::SiteId};
use sqlx::PgPool;

/// One step along a stream: `$1` and `$2` name it, and `$3` is the time that the last step reached. It gives the time
/// that this one reaches, and how many events it changed.
macro_rules! step {
    ($column:literal, $changes:literal) => {
        concat!(
            "with page as (select created_at, id from events where ",
            $column,
            " = $1 and class = $2 and created_at > $3 order by created_at fetch first 5000 rows with ties), ",
            $changes,
            " select (select max(created_at) from page), (select count(*) from changed)"
        )
    };
}

const SITE_STEP: &str = step!(
    "site_id",
    "changed as (
         delete from events where site_id = $1 and class = $2 and created_at > $3 and created_at <= (select max(created_at) from page)
         returning 1
     )"
);
/// An event with no site is a registration, which is the agent's alone. Any other is the site's, and keeps the ids.
const AGENT_STEP: &str = step!(
    "agent_id",
    "deleted as (
         delete from events where agent_id = $1 and class = $2 and created_at > $3 and created_at <= (select max(created_at) from page)
             and site_id is null returning 1
     ), blanked as (
         update events set agent_name = null
         where agent_id = $1 and class = $2 and created_at > $3 and created_at <= (select max(created_at) from page)
             and site_id is not null and agent_name is not null returning 1
     ), changed as (table deleted union all table blanked)"
);

/// One step along a site's counts, from the hour `$2`. It gives the hour that it reaches. A step that began at the
/// start would pass over all the dead rows of those before it.
macro_rules! counts_step {
    ($table:literal) => {
        concat!(
            "with page as (select ctid, hour from ",
            $table,
            " where site_id = $1 and hour >= $2 order by hour limit 5000), deleted as (delete from ",
            $table,
            " where ctid = any(array(select ctid from page))) select max(hour) from page"
        )
    };
}

const COUNTS_STEPS: [&str; 3] =
    [counts_step!("site_usage"), counts_step!("event_rollups"), counts_step!("event_daily_rollups")];
const SET_ASIDE_STEP: &str = "delete from events_set_aside where ctid = any(array(
         select ctid from events_set_aside
         where exists (select from unnest($1::text[]) as subject where position(convert_to(subject, 'UTF8') in payload) > 0) limit 100
     ))";

/// Deletes the sites' events and counts, and takes the agents' names from other sites' events. Says how many events
/// that changed. `event_streams` holds only ids and times, and stays to show where late events have landed.
pub async fn erase(db: &PgPool, subjects: &[String]) -> Result<i64> {
    let streams = sqlx::query_as("select subject, class from event_streams where subject = any($1)");
    let streams: Vec<(String, i16)> = streams.bind(subjects).fetch_all(db).await?;
    let mut total = 0;
    for (subject, class) in &streams {
        let step = if subject.parse::<SiteId>().is_ok() { SITE_STEP } else { AGENT_STEP };
        let mut reached = Some(Timestamp::from_seconds(0));
        while let Some(from) = reached {
            let changed: i64;
            (reached, changed) = sqlx::query_as(step).bind(subject).bind(class).bind(from).fetch_one(db).await?;
            total += changed;
        }
    }
    for site in subjects.iter().filter(|subject| subject.parse::<SiteId>().is_ok()) {
        for step in COUNTS_STEPS {
            let mut reached = Some(Timestamp::from_seconds(0));
            while let Some(from) = reached {
                reached = sqlx::query_scalar(step).bind(site).bind(from).fetch_one(db).await?;
            }
        }
    }
    while sqlx::query(SET_ASIDE_STEP).bind(subjects).execute(db).await?.rows_affected() > 0 {}
    Ok(total)
}
