-- Published agents, proven domains, and workloads.

create table domains (
    owner_id uuid not null references organizations on delete cascade,
    -- Lower-case ASCII, with punycode for the rest.
    domain text collate "C" not null,
    -- What the TXT record must hold. Each organisation has its own, so several can prove one domain.
    token text not null,
    status text not null default 'pending' check (status in ('pending', 'proven', 'lapsed')),
    created_at timestamptz not null default now(),
    proven_at timestamptz,
    checked_at timestamptz,
    -- The first of the checks that have all failed since, and why the last did.
    failing_since timestamptz,
    failure text,
    -- Null unless it is proven.
    next_check_at timestamptz,
    primary key (owner_id, domain)
);
create index on domains (next_check_at) where next_check_at is not null;

-- An agent with no row is unpublished and has no domain.
-- Not columns of `agents`, which would break the `select *` statements that running replicas have prepared.
create table agent_profiles (
    agent_id text collate "C" primary key references agents,
    published boolean not null default false,
    -- Set only while it is proven.
    domain text collate "C",
    -- The domain that the agent lost in a lapse, and gets back with a new proof.
    lapsed_domain text collate "C"
);

-- The platform tokens whose holders may act as an agent.
create table trusts (
    id text collate "C" primary key,
    agent_id text collate "C" not null references agents,
    issuer text not null,
    subject text not null,
    claims jsonb not null,
    -- Null if the issuer's keys are discovered.
    jwks jsonb,
    -- Whether the controller keeps it, for a service account.
    managed boolean not null default false,
    created_at timestamptz not null default now(),
    last_used_at timestamptz
) with (fillfactor = 70);
create index on trusts (agent_id);

-- Short-lived keys. They have no row in `agent_keys`, where the last release would take them for permanent ones.
create table workload_keys (
    key_id text collate "C" primary key,
    agent_id text collate "C" not null references agents,
    -- Null once the trust is deleted, which revokes the key.
    trust_id text collate "C" references trusts on delete set null,
    public_key text not null,
    thumbprint text not null,
    -- The `sub` of the token that it came with.
    subject text not null,
    label text,
    status text not null default 'pending' check (status in ('pending', 'active', 'revoked')),
    created_at timestamptz not null default now(),
    activated_at timestamptz,
    revoked_at timestamptz,
    expires_at timestamptz not null
);
create index on workload_keys (agent_id, expires_at);
create index on workload_keys (trust_id);
create index on workload_keys (thumbprint);
create unique index workload_keys_one_owner on workload_keys (thumbprint) where activated_at is not null;

-- The agent's short-lived keys that are neither expired nor revoked. The lock keeps the count true until the caller
-- commits, and the commit waits for no disk, since a pending key that a crash loses is only sent again.
create function lock_workload_keys(agent text) returns bigint language plpgsql set search_path from current as $$
begin
    perform pg_advisory_xact_lock(hashtext('notahuman.workloads'), hashtext(agent));
    perform set_config('synchronous_commit', 'off', true);
    return (select count(*) from workload_keys where agent_id = agent and expires_at > now() and status <> 'revoked');
end $$;

-- As `activate_key`, for many short-lived keys at once. It passes over one that another agent has proven, and gives the
-- keys that it activates, each with whether its agent was pending.
create function activate_workload_keys(pending text[])
returns table (key_id text, thumbprint text, agent_id text, is_first boolean)
language sql security definer
begin atomic
    with chosen as (
        select distinct on (k.thumbprint) k.key_id, a.status = 'pending' as is_first
        from workload_keys k join agents a on a.id = k.agent_id
        where k.key_id = any (pending) and k.status = 'pending' and k.expires_at > now()
            and a.status in ('pending', 'active')
            and not exists (select from agent_keys o where o.thumbprint = k.thumbprint and o.activated_at is not null)
            and not exists (select from workload_keys o where o.thumbprint = k.thumbprint and o.activated_at is not null)
    ), activated as (
        update workload_keys k set status = 'active', activated_at = now() from chosen where k.key_id = chosen.key_id
        returning k.key_id, k.thumbprint, k.agent_id, chosen.is_first
    ), agent as (
        update agents set status = 'active', updated_at = now()
        where id in (select activated.agent_id from activated) and status = 'pending'
    )
    select * from activated;
end;

revoke all on function activate_workload_keys from public;
select withhold_from_api(
    array['domains', 'agent_profiles', 'trusts', 'workload_keys', 'lock_workload_keys', 'activate_workload_keys']
);
