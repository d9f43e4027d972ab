-- Times :batches batches of 500 proofs, spread over the sites whose ids begin with :sites.
create temporary view made as
with drawn as (
    select n, translate(left(md5(gen_random_uuid()::text), 26), '0189', 'wxyz') as name from generate_series(1, 500) n
), chosen as (
    select array_agg(id) as ids from sites where starts_with(id, :'sites')
)
select date_trunc('milliseconds', now()) as created_at, 0::smallint as class, 'ev_' || name as id, 'ch_' || name as challenge_id,
    ids[1 + n % cardinality(ids)] as site_id, 'agent_nova_' || 1000 + n % 7 as agent_id, 'Nova' as agent_name, null as key_id,
    'ed25519_challenge' as method, null as failure_reason, 'https://shop.example' as origin, 'checkout' as action,
    'Order ' || n as intent, 'req_' || name as request_id
from drawn, chosen;
prepare batch as :projection;
\timing on
select 'execute batch' from generate_series(1, :batches) \gexec
