-- Accounts, and the registry of sites, agents and keys.

create table users (
    -- With Supabase, this is Supabase's own user id.
    id uuid primary key,
    email text not null,
    -- Null for a Supabase account.
    password_hash text,
    display_name text,
    disabled boolean not null default false,
    created_at timestamptz not null default now()
);
create unique index users_email on users (email) where password_hash is not null;

create table sessions (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null references users on delete cascade,
    access_hash bytea not null unique,
    refresh_hash bytea not null unique,
    issued_at timestamptz not null default now()
);
create index on sessions (user_id);

-- Where an account has signed in from, so that failures elsewhere cannot lock its owner out.
create table known_networks (
    user_id uuid not null references users on delete cascade,
    network text not null,
    primary key (user_id, network)
);

create table sites (
    id text collate "C" primary key,
    owner_id uuid not null references users,
    name text not null,
    origins text[] not null,
    site_key text not null unique,
    test_site_key text not null unique,
    test_secret text not null,
    status text not null default 'active' check (status in ('active', 'disabled')),
    policy jsonb not null,
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now()
);
create index on sites (owner_id);

create table site_secrets (
    hash bytea primary key,
    site_id text collate "C" not null references sites on delete cascade,
    mode text not null check (mode in ('live', 'test')),
    -- Set once a newer secret has replaced this one.
    expires_at timestamptz
);
create index on site_secrets (site_id);

-- A deleted agent keeps a blanked row, and its keys theirs: neither an id nor a once-active key is ever reused.
create table agents (
    id text collate "C" primary key,
    owner_id uuid references users,
    name text not null,
    description text,
    website text,
    status text not null default 'pending' check (status in ('pending', 'active', 'disabled', 'revoked', 'deleted')),
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    revoked_at timestamptz,
    check ((owner_id is null) = (status = 'deleted'))
);
create index on agents (owner_id);

create table agent_keys (
    id text collate "C" primary key,
    agent_id text collate "C" not null references agents,
    public_key text not null,
    thumbprint text not null,
    label text,
    status text not null default 'pending' check (status in ('pending', 'active', 'revoked')),
    created_at timestamptz not null default now(),
    activated_at timestamptz,
    revoked_at timestamptz
);
create index on agent_keys (agent_id);
create index on agent_keys (thumbprint);
create unique index agent_keys_one_owner on agent_keys (thumbprint) where activated_at is not null;

create table registration_tokens (
    hash bytea primary key,
    agent_id text collate "C" not null references agents,
    expires_at timestamptz not null
);
create index on registration_tokens (agent_id);

-- The latest writes to the registry, each with the cached names that it outdates.
create table registry_changes (
    version bigint primary key,
    -- Tells this version from the one with the same number after a restore.
    id uuid not null default gen_random_uuid(),
    names text[] not null
);
insert into registry_changes (version, names) values (0, '{}');
