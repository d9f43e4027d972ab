-- :agents agents visit :site. Each has come in the last six days, and a few come all month, for five events an agent in all.
select setseed(0.25);
select add_event_partition((now() at time zone 'UTC')::date - days) from generate_series(0, 29) days;
-- One in four is a key directory, and a third of the others have a domain.
create temporary table visitors as
select n, n % 4 = 3 as is_directory,
    case when n % 4 = 3 then 'https://bot' || n || '.example' else 'agent_visitor_' || left(md5(n::text), 12) end as id
from generate_series(0, :agents - 1) n;
insert into users (id, email) values ('00000000-0000-0000-0000-000000000000', 'visitors@example.com');
insert into agents (id, owner_id, name, status)
select id, '00000000-0000-0000-0000-000000000000', 'Visitor ' || n, 'active' from visitors where not is_directory;
insert into agent_profiles (agent_id, domain) select id, 'partner' || n % 1000 || '.example' from visitors where n % 4 = 0;

create temporary view made as
with drawn as (
    select n as number, translate(left(md5(n::text), 26), '0189', 'wxyz') as name, random() < 0.08 as is_denied,
        case when n < :agents then n else floor(power(random(), 4) * :agents)::int end as agent,
        date_trunc('milliseconds', now() - random() * case when n < :agents then 6 else 28 end * interval '1 day') as created_at,
        (array['access', 'search', 'checkout'])[1 + floor(power(random(), 3) * 3)] as action
    from generate_series(0, 5 * :agents - 1) n
)
select created_at, is_denied::int::smallint as class, 'ev_' || name as id, 'ch_' || name as challenge_id, :'site' as site_id,
    visitors.id as agent_id, 'Visitor ' || agent as agent_name, null as key_id,
    case when is_directory then 'web_bot_auth' else 'ed25519_challenge' end as method,
    case when is_denied then 'AGENT_NOT_ALLOWED' end as failure_reason, 'https://shop.example' as origin, action, null as intent,
    'req_' || name as request_id
from drawn join visitors on n = agent order by created_at;
:projection;
vacuum analyze;
checkpoint;
select id from visitors where n = 0;
