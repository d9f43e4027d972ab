-- Totals by hour, by reason and by agent. $1 sites, $2 agents, $3 since.
with mine as (
    select hour, agent_id, failure_reason, count from event_rollups where site_id = any($1) and hour >= $3
    union all
    select hour, agent_id, failure_reason, count from event_rollups
    where agent_id = any($2) and hour >= $3 and site_id <> all($1)
), totals as (
    select hour, failure_reason, agent_id,
        coalesce(sum(count) filter (where failure_reason = ''), 0)::bigint as verified,
        coalesce(sum(count) filter (where failure_reason <> ''), 0)::bigint as rejected
    from mine group by grouping sets (hour, failure_reason, agent_id)
)
select * from (
    select * from totals where hour is not null or failure_reason <> ''
    union all
    (select * from totals where agent_id <> '' order by verified + rejected desc, agent_id limit 10)
) wanted
order by verified + rejected desc, failure_reason, agent_id
