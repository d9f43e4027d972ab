-- Organisations, and the audit log.

-- The registry's lock, so that no writer holds one of these tables while it waits for another.
select pg_advisory_xact_lock(x'6e68726567697374'::bigint);
lock table users, sites, agents;

create table organizations (
    id uuid primary key default gen_random_uuid(),
    -- Set for a personal organisation, which has its account's id. So each `owner_id` from before keeps its meaning.
    account_id uuid unique references users on delete cascade check (account_id = id),
    name text not null,
    -- Whether its invitations admit new people where sign-up is closed.
    admits_newcomers boolean not null default false,
    requires_second_factor boolean not null default false,
    disabled boolean not null default false,
    created_by uuid references users,
    created_at timestamptz not null default now()
);
create index on organizations (created_by);

create table members (
    organization_id uuid not null references organizations on delete cascade,
    user_id uuid not null references users on delete cascade,
    role text not null check (role in ('viewer', 'editor', 'owner')),
    joined_at timestamptz not null default now(),
    primary key (organization_id, user_id)
);
create index on members (user_id);
create index members_owners on members (organization_id) where role = 'owner';

-- A trigger, so that an account made by a replica of the last release has one too.
create function add_personal_organization() returns trigger language plpgsql set search_path from current as $$
begin
    insert into organizations (id, account_id, name) values (new.id, new.id, 'Personal');
    insert into members (organization_id, user_id, role) values (new.id, new.id, 'owner');
    return null;
end $$;
create trigger add_organization after insert on users for each row execute function add_personal_organization();
insert into organizations (id, account_id, name, created_at) select id, id, 'Personal', created_at from users;
insert into members (organization_id, user_id, role, joined_at) select id, id, 'owner', created_at from users;

alter table sites drop constraint sites_owner_id_fkey, add foreign key (owner_id) references organizations;
alter table agents drop constraint agents_owner_id_fkey, add foreign key (owner_id) references organizations;

-- Those that can be used. Disabling an account ends its personal organisation, and any that it leaves with no owner.
create view enabled_organizations as
select * from organizations o
where not disabled and exists (
    select from members join users on users.id = user_id
    where organization_id = o.id and role = 'owner' and not users.disabled and user_id = coalesce(account_id, user_id)
);

create table invitations (
    id uuid primary key default gen_random_uuid(),
    organization_id uuid not null references organizations on delete cascade,
    email text not null,
    role text not null check (role in ('viewer', 'editor', 'owner')),
    hash bytea not null unique,
    invited_by uuid not null references users on delete cascade,
    created_at timestamptz not null default now(),
    expires_at timestamptz not null,
    unique (organization_id, email)
);
create index on invitations (invited_by);

create table api_keys (
    id uuid primary key default gen_random_uuid(),
    organization_id uuid not null references organizations on delete cascade,
    name text not null,
    role text not null check (role in ('viewer', 'editor', 'owner')),
    hash bytea not null unique,
    created_by uuid references users on delete set null,
    created_at timestamptz not null default now(),
    expires_at timestamptz,
    last_used_at timestamptz
);
create index on api_keys (organization_id);
create index on api_keys (created_by);

create index users_supabase_email on users (email) where password_hash is null;

-- What each `Idempotency-Key` of the last day created.
create table idempotency_keys (
    owner_id uuid not null references organizations on delete cascade,
    key_hash bytea not null,
    request_hash bytea not null,
    resource_id text not null,
    salt uuid not null,
    created_at timestamptz not null default now(),
    primary key (owner_id, key_hash)
);

-- No foreign keys: an entry outlives its actor and its target, of which it has only the ids.
create table audit_entries (
    organization_id uuid not null,
    created_at timestamptz not null default clock_timestamp(),
    id uuid not null,
    actor_type text not null,
    actor_id text collate "C",
    action text collate "C" not null,
    target text collate "C" not null,
    before jsonb,
    after jsonb,
    primary key (organization_id, created_at, id)
);
create index on audit_entries (organization_id, target, created_at, id);
create index on audit_entries (organization_id, action, created_at, id);
create index on audit_entries (organization_id, actor_id, created_at, id);
create unique index on audit_entries (id);

-- The one kind of entry that the verify service's role may add.
create function record_key_activation(organization uuid, entry uuid, agent text, details jsonb) returns void
language sql security definer
begin atomic
    insert into audit_entries (organization_id, id, actor_type, actor_id, action, target, after)
    values (organization, entry, 'agent', agent, 'key.activated', agent, details);
end;
revoke all on function record_key_activation from public;

-- The present name of an account or an API key, or of one of this organisation's sites and agents.
create function audit_name(organization uuid, subject text) returns text language plpgsql stable strict
set search_path from current as $$
begin
    if subject ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' then
        return coalesce(
            (select nullif(email, '') from users where id = subject::uuid),
            (select name from api_keys where id = subject::uuid),
            (select name from organizations where id = subject::uuid)
        );
    end if;
    return coalesce(
        (select name from sites where id = subject and owner_id = organization),
        (select name from agents where id = subject and owner_id = organization)
    );
end $$;

select withhold_from_api(array['organizations', 'members', 'add_personal_organization', 'enabled_organizations',
    'invitations', 'api_keys', 'idempotency_keys', 'audit_entries', 'record_key_activation', 'audit_name']);
