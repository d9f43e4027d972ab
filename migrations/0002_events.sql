-- Events, and what is derived from them. No foreign keys: history outlives a deleted site or agent.

create table events (
    created_at timestamptz not null,
    -- Bits for what lists filter by: 1 rejected, 2 test mode, 4 a token event.
    class smallint not null,
    id text collate "C" not null,
    challenge_id text not null,
    site_id text collate "C",
    agent_id text collate "C",
    agent_name text,
    key_id text collate "C",
    method text not null,
    failure_reason text,
    origin text not null,
    action text not null,
    intent text,
    request_id text not null,
    primary key (created_at, id)
) partition by range (created_at);
create index on events (site_id, class, created_at) where site_id is not null;
create index on events (agent_id, class, created_at) where agent_id is not null;

-- The classes of event that each site or agent has, and when, so that a list reads no index range that is empty.
create table event_streams (
    subject text collate "C" not null,
    class smallint not null,
    first_at timestamptz not null,
    last_at timestamptz not null,
    primary key (subject, class)
) with (fillfactor = 50);

-- Live verification proofs by the hour. An empty agent is an unknown one; an empty reason is a success.
create table event_rollups (
    site_id text collate "C" not null,
    hour timestamptz not null,
    agent_id text collate "C" not null,
    failure_reason text collate "C" not null,
    count bigint not null,
    primary key (site_id, hour, agent_id, failure_reason)
) with (fillfactor = 70);
create index on event_rollups (agent_id, hour);

-- The same by the day in UTC, so that a month is read in a few rows. `hour` is the day's first.
create table event_daily_rollups (like event_rollups including all) with (fillfactor = 70);

-- Apart from agent_keys, so that the projection never waits on a registry write.
create table key_usage (
    key_id text collate "C" primary key,
    last_used_at timestamptz not null
) with (fillfactor = 50);

-- What arrived on the bus and could not be stored.
create table events_set_aside (
    received_at timestamptz not null default now(),
    reason text not null,
    payload bytea not null
);

create function add_event_partition(day date) returns void language plpgsql as $$
declare
    partition text := 'events_' || to_char(day, 'YYYYMMDD');
begin
    perform pg_advisory_xact_lock(hashtext('notahuman.partitions'));
    if not exists (select from pg_tables where schemaname = current_schema and tablename = partition) then
        -- Attaching, unlike CREATE TABLE ... PARTITION OF, blocks neither readers nor writers.
        execute format('create table %I (like events)', partition);
        execute format('alter table events attach partition %I for values from (%L) to (%L)',
            partition, day::timestamp at time zone 'UTC', (day + 1)::timestamp at time zone 'UTC');
    end if;
end $$;

-- Drops all that is from before the day `keep_from`.
create function drop_old_events(keep_from date) returns void language plpgsql set lock_timeout = '1s' as $$
declare
    partition text;
    cutoff timestamptz := keep_from::timestamp at time zone 'UTC';
begin
    perform pg_advisory_xact_lock(hashtext('notahuman.partitions'));
    delete from event_rollups where hour < cutoff;
    delete from event_daily_rollups where hour < cutoff;
    delete from event_streams where last_at < cutoff;
    delete from events_set_aside where received_at < cutoff;
    for partition in
        select relname from pg_inherits join pg_class on oid = inhrelid
        where inhparent = 'events'::regclass and relname < 'events_' || to_char(keep_from, 'YYYYMMDD')
    loop
        execute format('drop table %I', partition);
    end loop;
end $$;
