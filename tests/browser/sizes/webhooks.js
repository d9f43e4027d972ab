// Many webhooks, ten to an organisation: what they cost the projection, how fast they are served, and their pages.
import { json } from "node:stream/consumers";
import { challengeFor } from "../support/actors.js";
import { project, psql } from "../support/history.js";
import { printHeadings, report } from "../support/measure.js";
import { eventually, listen } from "../support/product.js";

export async function webhooks(start, count) {
  const got = { items: 0, deliveries: 0, lastAt: 0 };
  const receiver = await listen(async (request, response) => {
    const { data } = await json(request);
    Object.assign(got, { items: got.items + data.length, deliveries: got.deliveries + 1, lastAt: performance.now() });
    response.end();
  });
  await using closing = new AsyncDisposableStack();
  closing.defer(receiver.close);
  await using stage = await start({ WEBHOOK_ALLOW: receiver.origin });
  const { product, owner, time } = stage;
  const [site, agent] = [await owner.site("https://shop.example"), await owner.agent()];
  let own;
  for (let n = 0; n < 10; n++) own = await owner.call("POST", "/webhooks", { url: `${receiver.origin}/${n}`, types: ["proof.*"] });
  // As many organisations again have no webhook. Each webhook has the 100 deliveries that are kept.
  psql(product, "-c", `
    insert into users (id, email) select md5(kind || n)::uuid, kind || n || '@example.com'
    from unnest(array['heard', 'quiet']) kind, generate_series(1, ${count / 10}) n;
    insert into sites (id, owner_id, name, origins, site_key, test_site_key, test_secret, policy)
    select 'site_' || split_part(email, '@', 1), id, 'Shop', '{}', id, id, '', '{"default": "allow"}' from users where email ~ '^(heard|quiet)';
    with added as (
        insert into webhooks (organization_id, url, types, secret)
        select id, '${receiver.origin}/' || n, '{proof.*, agent.*}', sha256('') from users, generate_series(1, 10) n where email ~ '^heard' returning id
    )
    insert into webhook_senders table added;
    insert into webhook_deliveries (webhook_id, type, body, items, status, attempts, created_at, last_attempt_at, next_attempt_at, response_status)
    select id, 'proof.verified', json_build_object('data', json_build_array(repeat(md5(n::text), 15))), 1, 'delivered', 1, at, at, null, 200
    from generate_series(1, 100) n, lateral (values (now() - n * interval '1 minute')) as sent (at), webhooks;
    select add_event_partition((now() at time zone 'UTC')::date)`, "-c", "vacuum analyze", "-c", "checkpoint");

  printHeadings(`${count} webhooks, ms`);
  await time("the list's page", "/team/webhooks");
  await time("one's page", `/team/webhooks/${own.webhook.id}`);
  await time("API: its deliveries", `/api/v1/webhooks/${own.webhook.id}/deliveries`);

  const delays = [];
  while (delays.length < 5) {
    const challenge = await challengeFor(product, site);
    const [sent, expected] = [performance.now(), got.items + 10];
    await agent.answer(challenge);
    await eventually("the proof is delivered", () => got.items >= expected);
    delays.push(got.lastAt - sent);
  }
  report("from a proof to its ten deliveries", null, delays);

  const store = (sites, batches) => {
    const printed = project(product, `${import.meta.dirname}/webhooks.sql`, { sites, batches });
    // The last time is that of the query which made the commands.
    return Array.from(printed.matchAll(/^Time: ([\d.]+)/gm), ([, ms]) => Number(ms)).slice(-batches - 1, -1);
  };
  report("storing 500 events that no webhook takes", null, store("site_quiet", 20));
  // Each event goes to ten webhooks.
  const batches = Math.ceil(count / 50);
  for (const [whom, sites] of [[count, "site_heard"], [10, site.id]]) {
    report(`  that go to ten of ${whom} webhooks`, null, store(sites, batches));
    // The receiver could not answer while those were stored, so all of them are still to be delivered.
    const [began, before, items] = [performance.now(), { ...got }, batches * 5000];
    await eventually("all is delivered", () => got.items >= before.items + items);
    const rate = (name) => `${Math.round(((got[name] - before[name]) / (got.lastAt - began)) * 1000)} ${name}`;
    console.log(`    delivering those ${items} items: ${rate("items")} and ${rate("deliveries")} a second`);
  }
}
