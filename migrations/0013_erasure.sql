-- Erasure.

-- An erased account keeps a blank, disabled row, so that its id is never used again.
alter table users add column erased_at timestamptz;

-- Organisations that are gone, and whose history is still being looked for.
create table erasures (
    organization_id uuid primary key,
    -- Whether it was an account's own, and the account is gone too.
    is_account boolean not null,
    -- The ids of the sites and agents that it had at the end.
    subjects text[] not null,
    -- The account's, present and former. They are kept only for the first passes, which take them from other organisations.
    addresses text[] not null,
    passes integer not null default 0,
    created_at timestamptz not null default clock_timestamp(),
    due_at timestamptz not null default now()
);
create index on erasures (due_at);

create index on invitations (email);
create index audit_entries_invited on audit_entries ((coalesce(after, before) ->> 'email'))
    where action in ('invitation.created', 'invitation.deleted');
