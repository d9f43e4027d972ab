-- Mail, company sign-in and second factors.

-- How the account came in. Null for one that an earlier release made.
alter table users add column came_by text check (came_by in ('sign-up', 'invitation', 'operator', 'company'));
alter table users add column email_confirmed_at timestamptz;

-- Mail that is not sent yet. A message is deleted once it is, as it may hold a link.
create table mail_queue (
    id uuid primary key default gen_random_uuid(),
    -- The accounts and organisations that it names, whose erasure deletes it.
    about uuid[] not null,
    recipient text not null,
    subject text not null,
    body text not null,
    attempts integer not null default 0,
    due_at timestamptz not null default now(),
    expires_at timestamptz not null
);
create index on mail_queue (due_at);

-- The links in mail. A sign-up is only a row here until it is confirmed, so it holds no address, and a replica of the
-- last release has no account to let anyone into.
create table mail_links (
    hash bytea primary key,
    purpose text not null check (purpose in ('signup', 'recovery', 'email_change')),
    -- Where it was sent.
    email text not null,
    user_id uuid references users on delete cascade,
    -- Of a sign-up that came with a password.
    password_hash text,
    is_invited boolean not null default false,
    expires_at timestamptz not null,
    check ((user_id is null) = (purpose = 'signup'))
);
create index on mail_links (email);
create index on mail_links (user_id);

-- Who an account is at the company's provider.
create table company_identities (
    issuer text not null,
    subject text not null,
    user_id uuid not null references users on delete cascade,
    primary key (issuer, subject),
    unique (user_id, issuer)
);

create table second_factors (
    user_id uuid primary key references users on delete cascade,
    secret bytea not null,
    -- The session that began to set it up, and alone may finish.
    begun_by uuid not null,
    -- The 30-second step of the latest code that passed. Null until the first, and until then the factor is not asked for.
    last_step bigint,
    recovery_hashes bytea[] not null default '{}'
);

-- Sign-ins that still lack their code. They are not sessions, which a replica of the last release would accept.
create table partial_sign_ins (
    hash bytea primary key,
    user_id uuid not null references users on delete cascade,
    method text not null,
    created_at timestamptz not null default now()
);
create index on partial_sign_ins (user_id);

-- The first three are for the list of sessions, and null in one that an earlier release opened.
alter table sessions add column method text;
alter table sessions add column network text;
alter table sessions add column user_agent text;
alter table sessions add column passed_second_factor boolean not null default false;

-- A trigger, so that a replica of the last release, which asks for no code, cannot open a session without one either.
create function require_second_factor() returns trigger language plpgsql set search_path from current as $$
begin
    if exists (select from second_factors where user_id = new.user_id and last_step is not null) then
        return null;
    end if;
    return new;
end $$;
create trigger require_second_factor before insert on sessions
for each row when (not new.passed_second_factor) execute function require_second_factor();
