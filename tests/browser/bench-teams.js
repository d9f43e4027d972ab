// The audit log and the list of members, in a large organisation. Run by `scripts/bench teams`.
import { signUp } from "./support/actors.js";
import { psql } from "./support/history.js";
import { measure, printHeadings, readOptions, timeRequest } from "./support/measure.js";
import { startProduct } from "./support/product.js";

const defaults = { entries: "1000000", members: "1000", rounds: "300", profile: "dist" };
const { entries, members, rounds, profile } = readOptions(defaults);

const product = await startProduct({ LIMIT_SCALE: "100" }, { profile, isProxied: false });
try {
  const owner = await signUp(product);
  const [{ user }, sites] = [await owner.call("GET", "/me"), []];
  while (sites.length < 20) sites.push((await owner.site("shop.example")).id);
  const policy = (count) => JSON.stringify({ policy: { default: "allow", rules: [{ effect: "deny", agents: Array.from({ length: count }, (_, n) => `agent_a_${1000 + n}`) }] } });
  console.log(`Adding ${members} members and ${entries} entries`);
  // One entry in ten changes a policy, and one in 10,000 is a revocation.
  psql(product, "-c", `
    with people as (insert into users (id, email, display_name) select md5(n::text)::uuid, md5(n::text) || '@example.com', 'Member ' || n from generate_series(2, ${members}) n returning id)
    insert into members (organization_id, user_id, role) select '${user.id}', id, 'editor' from people;
    insert into audit_entries
    select '${user.id}', now() - interval '700 days' * (1 - n / ${entries}.0), gen_random_uuid(), 'user', md5((2 + abs(hashint4(n)) % (${members} - 1))::text)::uuid,
        case when n % 10000 = 1 then 'agent.revoked' when n % 2 = 0 then 'site.updated' else 'site.secret_rotated' end, ('{${sites}}'::text[])[1 + abs(hashint4(-n)) % 20],
        case n % 10 when 0 then '${policy(10)}' else '{"name": "Shop"}' end::jsonb, case n % 10 when 0 then '${policy(11)}' else '{"name": "Teapots"}' end::jsonb
    from generate_series(1, ${entries}) n`, "-c", "vacuum analyze", "-c", "checkpoint");
  const [old, actor] = psql(product, "-c", "select id, actor_id from audit_entries where before ? 'policy' order by created_at offset 100 limit 1").trim().split("|");

  printHeadings();
  for (const [name, path] of Object.entries({
    "audit page": "/audit",
    "  two years back": `/audit?cursor=${old}`,
    "  a rare action": "/audit?action=agent.revoked",
    "  one site": `/audit?target=${sites[0]}`,
    "  one member": `/audit?actor=${actor}`,
    "  a member, a site and an action": `/audit?actor=${actor}&target=${sites[0]}&action=site.updated`,
    "one entry": `/audit/${old}`,
    "members page": "/team",
    "  searched": "/team?q=member+99",
    "API: audit, 200 entries": "/api/v1/audit?limit=200",
    "API: all members": `/api/v1/organizations/${user.id}/members`,
  })) {
    await measure(name, 20, rounds, () => timeRequest(product.issuer + path, owner.headers));
  }
} finally {
  await product.stop();
}
