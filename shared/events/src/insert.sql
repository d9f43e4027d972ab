-- Inserts a batch, and updates what is derived from the rows that were new.
-- The clause for conflicts costs a second look at the index for every row, so store.rs fills it in only after one.
-- Each upsert is ordered, so that two projections lock rows in the same order.
with new as (
    insert into events (created_at, class, id, challenge_id, site_id, agent_id, agent_name, key_id, method,
        failure_reason, origin, action, intent, request_id)
    -- In a FROM clause, each array would first be copied to a temporary store.
    select unnest($1::timestamptz[]), unnest($2::smallint[]), unnest($3::text[]), unnest($4::text[]),
        unnest($5::text[]), unnest($6::text[]), unnest($7::text[]), unnest($8::text[]), unnest($9::text[]),
        unnest($10::text[]), unnest($11::text[]), unnest($12::text[]), unnest($13::text[]), unnest($14::text[])
    {on_conflict}
    returning *
), groups as (
    select site_id, agent_id, key_id, class, failure_reason, date_bin('1 hour', created_at, 'epoch') as hour,
        action, method, count(*), max(created_at) as last_at
    from new group by 1, 2, 3, 4, 5, 6, 7, 8
), streams as (
    -- Bounds in whole hours seldom need rewriting.
    insert into event_streams as old
    select subject, class, min(hour), max(hour) + interval '1 hour'
    from groups, lateral (values (site_id), (agent_id)) as named (subject)
    where subject is not null group by 1, 2 order by 1, 2
    on conflict (subject, class) do update
    set first_at = least(old.first_at, excluded.first_at), last_at = greatest(old.last_at, excluded.last_at)
    where excluded.first_at < old.first_at or excluded.last_at > old.last_at
), rollups as (
    insert into event_rollups as old
    select site_id, hour, coalesce(agent_id, ''), coalesce(failure_reason, ''), sum(count)
    from groups where class < 2 and site_id is not null group by 1, 2, 3, 4 order by 1, 2, 3, 4
    on conflict (site_id, hour, agent_id, failure_reason) do update set count = old.count + excluded.count
), daily_rollups as (
    insert into event_daily_rollups as old
    select site_id, date_bin('1 day', hour, 'epoch'), coalesce(agent_id, ''), coalesce(failure_reason, ''), sum(count)
    from groups where class < 2 and site_id is not null group by 1, 2, 3, 4 order by 1, 2, 3, 4
    on conflict (site_id, hour, agent_id, failure_reason) do update set count = old.count + excluded.count
), site_counts as (
    insert into site_usage as old
    select site_id, hour, agent_id, action, method,
        case failure_reason when 'AGENT_NOT_ALLOWED' then 'denied' when 'RATE_LIMITED' then 'throttled' else 'passed' end,
        0, sum(count)
    from groups
    where class < 2 and site_id is not null and agent_id is not null
        and coalesce(failure_reason, '') in ('', 'AGENT_NOT_ALLOWED', 'RATE_LIMITED')
    group by 1, 2, 3, 4, 5, 6 order by 1, 2, 3, 4, 5, 6
    on conflict (site_id, hour, agent_id, action, method, outcome, tally) do update set count = old.count + excluded.count
), usage as (
    insert into key_usage as old
    select key_id, max(last_at) from groups where class in (0, 2) and key_id is not null group by 1 order by 1
    on conflict (key_id) do update set last_used_at = greatest(old.last_used_at, excluded.last_used_at)
), listeners as materialized (
    -- The webhooks of each proof's site and agent. An empty id stands for none, so that the join below can use a hash.
    select distinct coalesce(site_id, '') as site_id, coalesce(agent_id, '') as agent_id, class, type, webhook
    from (select distinct site_id, agent_id, class from groups where class < 4 and exists (select from webhooks)) as proofs,
        lateral (values (case class % 2 when 0 then 'proof.verified' else 'proof.rejected' end)) as named (type),
        lateral (
            select owner_id from sites where id = site_id union select owner_id from agents where id = agent_id
        ) as owners,
        webhooks_for(owner_id, type) as webhook
), queued as (
    insert into webhook_items (webhook_id, type, item)
    select webhook, type, json_build_object(
        'id', id, 'created_at', api_time(created_at), 'site_id', e.site_id, 'agent_id', e.agent_id, 'agent_name', agent_name,
        'method', method, 'mode', case e.class / 2 when 0 then 'live' else 'test' end, 'failure_reason', failure_reason,
        'origin', origin, 'action', action, 'intent', intent, 'request_id', request_id)
    from listeners l join new e on (coalesce(e.site_id, ''), coalesce(e.agent_id, ''), e.class) = (l.site_id, l.agent_id, l.class)
    where exists (select from listeners) order by created_at
)
select coalesce(sum(count), 0)::bigint from groups
