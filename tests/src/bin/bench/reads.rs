//! Lists and dashboards over millions of events.

use std::time::{Duration, Instant};

use anyhow::Result;
use notahuman_protocol::Timestamp;
use notahuman_tests::{
    Layout,
    load::{Connection, Run},
};

use crate::{
    Options,
    ours::{Ours, RAISED_LIMITS},
};

/// Rows `$3` to `$4` of a history of 89 days, in which one event in 20 failed and one in 50 is of test mode.
const FILL: &str = "
    insert into events
    select date_trunc('milliseconds', now() - interval '89 days' * (1 - (n % 1000000) / 1e6) + n / 1000000 * interval '0.7 s'),
        (n % 20 = 0)::int + 2 * (n % 50 = 1)::int + 4 * (n % 7 < 3)::int,
        'ev_' || translate(left(md5(n::text), 26), '0189', 'wxyz'), 'ch_' || repeat('a', 26),
        ($1::text[])[1 + abs(hashint8(n) % cardinality($1))], ($2::text[])[1 + abs(hashint8(-n) % cardinality($2))],
        'Nova', null, 'ed25519_challenge', case n % 20 when 0 then 'SIGNATURE_INVALID' end,
        'https://shop.example', 'checkout', 'purchase', 'req_aaaaaaaaaaaaaaaaaaaa'
    from generate_series($3::bigint, $4) n";

/// What the projection would have derived.
const DERIVE: &str = "
    truncate event_streams, event_rollups, event_daily_rollups;
    insert into event_streams select subject, class, min(first_at), max(last_at)
    from (select site_id, agent_id, class, min(created_at) first_at, max(created_at) last_at from events group by 1, 2, 3) pairs,
        lateral (values (site_id), (agent_id)) named (subject) group by 1, 2;
    insert into event_rollups
    select site_id, date_bin('1 hour', created_at, 'epoch'), agent_id, coalesce(failure_reason, ''), count(*)
    from events where class < 2 group by 1, 2, 3, 4 order by 2;
    insert into event_daily_rollups
    select site_id, date_bin('1 day', hour, 'epoch'), agent_id, failure_reason, sum(count) from event_rollups group by 1, 2, 3, 4;
    analyze";

pub async fn run(options: &Options) -> Result<()> {
    let ours = Ours::start(Layout::All(1), &[RAISED_LIMITS], 4, 40).await?;
    let sites = Vec::from_iter(ours.population.sites.iter().map(|site| &site.0));
    let agents = Vec::from_iter(ours.population.agents.iter().map(|agent| &agent.0));
    sqlx::query("select add_event_partition(current_date - n) from generate_series(-1, 89) n")
        .execute(&ours.db)
        .await?;
    let (long_ago, site, agent) =
        (Timestamp::from_seconds(Timestamp::now().seconds() - 60 * 86_400), sites[0], agents[0]);
    let paths = [
        "events".to_owned(),
        "events?kind=all&limit=200".to_owned(),
        "events?result=REJECTED".to_owned(),
        "events?mode=test".to_owned(),
        "events?kind=token&mode=test&result=REJECTED".to_owned(),
        format!("events?site_id={site}"),
        format!("events?agent_id={agent}"),
        format!("events?site_id={site}&agent_id={agent}"),
        format!("events?since={long_ago}"),
        format!("events?until={long_ago}"),
        format!("events?cursor={}.ev_{}", long_ago.millis(), "a".repeat(26)),
        "dashboard".to_owned(),
        "dashboard?period=30d".to_owned(),
        format!("sites/{site}"),
        format!("agents/{agent}"),
    ];
    let mut filled = 0;
    for millions in &options.millions {
        let fill = |from, to| sqlx::query(FILL).bind(&sites).bind(&agents).bind(from).bind(to).execute(&ours.db);
        let (half, total) = ((filled + millions * 1_000_000) / 2, millions * 1_000_000);
        tokio::try_join!(fill(filled, half - 1), fill(half, total - 1))?;
        filled = total;
        sqlx::raw_sql(DERIVE).execute(&ours.db).await?;
        sqlx::raw_sql("vacuum").execute(&ours.db).await?;
        println!("With {millions} million events:");
        let headers =
            format!("authorization: Bearer {}\r\n", ours.population.owner.api.bearer.as_deref().unwrap_or_default());
        for path in &paths {
            let mut latencies = Vec::new();
            for _ in 0..340 {
                // A new one each time, as the server closes a connection after a large answer.
                let mut connection = Connection::to(ours.deployment.replicas[0].port).await?;
                let began = Instant::now();
                connection.call(&format!("GET /api/v1/{path}"), &headers, "").await?;
                latencies.push(began.elapsed());
            }
            // The first few prepare the statement on each of the pool's connections.
            latencies.drain(..40);
            latencies.sort();
            let run = Run { latencies, elapsed: Duration::ZERO };
            println!("  p50 {:5.1} ms   p99 {:5.1} ms   {path}", run.percentile(0.5), run.percentile(0.99));
        }
    }
    Ok(())
}
