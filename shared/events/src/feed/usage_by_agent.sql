-- The counts by outcome of all requests, and of the busiest agents. $1 the site, $2 since, $3 how many agents.
-- Sums of float8 take less time and memory than those of bigint, and are exact up to 2^53.
with agents as (
    select agent_id, sum(count::float8) as total,
        coalesce(sum(count::float8) filter (where outcome = 'denied'), 0) as denied,
        coalesce(sum(count::float8) filter (where outcome = 'throttled'), 0) as throttled,
        coalesce(sum(count::float8) filter (where outcome = 'anonymous'), 0) as anonymous
    from site_usage where site_id = $1 and hour >= $2 group by 1
), wanted as (
    select null as agent_id, sum(total) as total, sum(denied) as denied, sum(throttled) as throttled, sum(anonymous) as anonymous
    from agents having count(*) > 0
    union all
    (select * from agents where agent_id <> '' order by total desc, agent_id limit $3)
)
select agent_id, array[total - denied - throttled - anonymous, denied, throttled, anonymous]::bigint[]
from wanted order by total desc, agent_id
