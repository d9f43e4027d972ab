-- Webhooks. What happens is queued as items, and the sender gathers those of one type into a delivery.

create table webhooks (
    id uuid primary key default gen_random_uuid(),
    organization_id uuid not null references organizations on delete cascade,
    url text not null,
    types text[] not null,
    -- Not a hash, as deliveries are signed with it.
    secret bytea not null,
    -- Set while it is switched off.
    disabled_reason text,
    created_at timestamptz not null default now()
);
create index on webhooks (organization_id);

-- Apart from `webhooks`, so that an owner's change never waits for the sender.
create table webhook_senders (
    webhook_id uuid primary key references webhooks on delete cascade,
    leased_until timestamptz not null default '-infinity',
    paused_until timestamptz not null default '-infinity',
    -- Since the last success.
    failures integer not null default 0,
    last_success_at timestamptz not null default '-infinity'
) with (fillfactor = 50);

-- Neither of these has a foreign key, which would fail an event or a revocation that races with a webhook's deletion.
create table webhook_items (
    webhook_id uuid not null,
    type text collate "C" not null,
    position bigint generated always as identity,
    item json not null,
    bytes integer not null generated always as (octet_length(item::text)) stored,
    primary key (webhook_id, position)
);
create index on webhook_items (webhook_id, type, position);

create table webhook_deliveries (
    id uuid primary key default gen_random_uuid(),
    webhook_id uuid not null,
    type text not null,
    body text not null,
    items integer not null,
    status text not null default 'pending' check (status in ('pending', 'delivered', 'failed')),
    attempts integer not null default 0,
    created_at timestamptz not null default now(),
    last_attempt_at timestamptz,
    -- Set while it is pending.
    next_attempt_at timestamptz default now(),
    response_status smallint,
    error text
);
create index on webhook_deliveries (webhook_id, status, created_at);
create index webhook_deliveries_due on webhook_deliveries (webhook_id, next_attempt_at) where status = 'pending';

-- The organisation's webhooks that are switched on and take this type.
create function webhooks_for(organization uuid, type text) returns setof uuid language sql stable as $$
    select id from webhooks
    where organization_id = organization and disabled_reason is null
        and exists (select from unnest(types) as wanted where wanted = type or wanted like '%*' and starts_with(type, rtrim(wanted, '*')))
$$;

create function queue_audit_entry() returns trigger language plpgsql set search_path from current as $$
begin
    insert into webhook_items (webhook_id, type, item)
    select webhook, new.action, json_build_object(
        'id', new.id, 'created_at', api_time(new.created_at), 'organization_id', new.organization_id,
        'actor', json_build_object('type', new.actor_type, 'id', new.actor_id, 'name', audit_name(new.organization_id, new.actor_id)),
        'action', new.action, 'target', new.target, 'target_name', audit_name(new.organization_id, new.target),
        'before', new.before, 'after', new.after)
    from webhooks_for(new.organization_id, new.action) as webhook;
    return null;
end $$;
create trigger queue_for_webhooks after insert on audit_entries for each row execute function queue_audit_entry();

-- The first request of an hour that an agent is refused for one action, at a site that has quotas.
create function queue_quota_exceeded() returns trigger language plpgsql set search_path from current as $$
begin
    insert into webhook_items (webhook_id, type, item)
    select distinct on (webhook) webhook, 'quota.exceeded', json_build_object(
        'created_at', api_time(now()), 'hour', api_time(new.hour), 'site_id', new.site_id, 'agent_id', new.agent_id,
        'agent_name', a.name, 'action', new.action)
    from sites s left join agents a on a.id = new.agent_id,
        unnest(array[s.owner_id, a.owner_id]) as organization, webhooks_for(organization, 'quota.exceeded') as webhook
    where s.id = new.site_id and s.policy @? '$.rules[*].quota.requests' and not exists (
        select from site_usage
        where (site_id, hour, agent_id, action, outcome) = (new.site_id, new.hour, new.agent_id, new.action, new.outcome)
    );
    return new;
end $$;
create trigger queue_for_webhooks before insert on site_usage for each row
when (new.outcome = 'throttled' and new.agent_id <> '') execute function queue_quota_exceeded();

-- These run with the owner's rights when the verify service activates a key. Unless it is named, the schema of
-- temporary tables is searched first, and that service could fill it.
do $$
declare
    name text;
begin
    foreach name in array array['queue_audit_entry', 'audit_name'] loop
        execute format('alter function %I set search_path = %I, pg_temp', name, current_schema);
    end loop;
end $$;

-- A time as the API writes it.
create function api_time(at timestamptz) returns text language sql stable
return to_char(at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"');

select withhold_from_api(array['webhooks', 'webhook_senders', 'webhook_items', 'webhook_deliveries', 'webhooks_for',
    'queue_audit_entry', 'queue_quota_exceeded', 'api_time']);
