// A site's quotas, usage and proxy configuration, and the preview of its policy.
import assert from "node:assert/strict";
import { after, before } from "node:test";
import { challengeFor, press, signUp } from "./support/actors.js";
import { alert, rule, storiesOf } from "./support/dashboard.js";
import { psql } from "./support/history.js";
import { startProduct } from "./support/product.js";

let product;
before(async () => (product = await startProduct()));
after(() => product.stop());
const story = storiesOf(() => product);

const policyOf = async (owner, site) => (await owner.call("GET", `/sites/${site.id}`)).site.policy;
const cells = async (row) => (await row.locator(".count").allTextContents()).map((text) => text.trim());

/** Loads the site's page until it shows `count` requests in all. */
async function showUsage(page, site, count) {
  for (let tries = 0; ; tries++) {
    await page.goto(`/sites/${site.id}`);
    const totals = await page.locator(".outcomes dd").allTextContents();
    if (totals.reduce((sum, total) => sum + Number(total), 0) == count) return totals;
    assert.ok(tries < 40, `the totals are ${totals}`);
    await page.waitForTimeout(400);
  }
}

story("a quota is set in the editor, and the site's page shows who used it", async (page, owner) => {
  const [site, agent] = [await owner.site("example.com"), await (await signUp(product)).agent("Nova")];
  await page.goto(`/sites/${site.id}/policy`);
  await press(page, "Add a rule");
  await rule(page, 1).getByLabel("Agents").fill(agent.id);
  await rule(page, 1).getByLabel("Quota").fill("2.5");
  await rule(page, 1).getByLabel("Requests per").selectOption("day");
  await rule(page, 1).getByLabel("Note").fill("Acme's contract");
  await page.getByLabel("Seconds that a pass lives").fill(" 600 ");
  await press(page, "Save policy");
  assert.match(await alert(page), /quota, requests: expected a whole number/);
  await rule(page, 1).getByLabel("Quota").fill("2");
  await press(page, "Save policy");
  const rules = [{ effect: "allow", agents: [agent.id], quota: { requests: 2, per: "day" }, note: "Acme's contract" }];
  assert.deepEqual(await policyOf(owner, site), { default: "allow", rules, hosted_agents: false, pass_ttl: 600 });
  assert.doesNotMatch(await page.innerText("main"), /changes nothing/);

  for (let proof = 0; proof < 3; proof++) await agent.answer(await challengeFor(product, site));
  await product.call("GET", `/gate/${site.site_key}?origin=example.com&mode=optional&answer=verdict`);
  assert.deepEqual(await showUsage(page, site, 4), ["2", "0", "1", "1"]);
  const row = (table) => page.getByRole("table", { name: table }).getByRole("row", { name: /Nova/ });
  assert.deepEqual(await cells(row("Requests by agent")), ["2", "0", "1"]);
  assert.deepEqual(await cells(row("Quotas")), ["2 of 2 per day", "24 h"]);
});

story("a policy that would keep a visitor out is saved only once that has been shown", async (page, owner) => {
  const [site, agent] = [await owner.site("example.com"), await (await signUp(product)).agent("Nova")];
  await agent.answer(await challengeFor(product, site));
  await showUsage(page, site, 1);
  await page.goto(`/sites/${site.id}/policy`);
  await page.getByLabel("When no rule matches").selectOption("deny");
  await press(page, "Save policy");
  assert.match(await page.innerText("#preview"), /Not saved yet[^]*Nova[^]*Denied/);
  assert.equal((await policyOf(owner, site)).default, "allow");
  await press(page, "Save policy");
  assert.equal((await policyOf(owner, site)).default, "deny");

  await page.goto(`/sites/${site.id}/policy`);
  await page.getByLabel("When no rule matches").selectOption("allow");
  await press(page, "Check without saving");
  assert.match(await page.innerText("#preview"), /Nova[^]*Allowed/);
});

story("the proxy's configuration is filled in, for one of the site's origins", async (page, owner) => {
  const site = await owner.site("*.example.com");
  await page.goto(`/sites/${site.id}`);
  await page.getByText("Show the configuration").click();
  await page.getByLabel("Proxy").selectOption("caddy");
  await page.getByLabel("Who gets in").selectOption("optional");
  await page.getByLabel("Public address").fill("Shop.Example.com/");
  await press(page, "Fill it in");
  const url = `/api/v1/gate/${site.site_key}?origin=https://shop.example.com&action=access&mode=optional`;
  assert.ok((await page.innerText("#gate pre")).includes(`forward_auth @proof ${product.issuer} {\n\t\t\turi ${url}`));
  await page.getByLabel("Public address").fill("other.example");
  await press(page, "Fill it in");
  assert.match(await alert(page), /not one of this site's origins/);
});

story("a crowd of visitors is counted whole, once a period is chosen", async (page, owner) => {
  const site = await owner.site("example.com");
  psql(product, "-c", `
    insert into site_usage select '${site.id}', date_bin('1 hour', now(), 'epoch'), agent, 'access', 'web_bot_auth', outcome, 0, count from (
        select 'agent_crowd_' || 10000 + n, 'passed', 2 from generate_series(1, 12000) n
        union all values ('https://busy.example', 'passed', 5), ('https://busy.example', 'denied', 1), ('', 'throttled', 7), ('', 'anonymous', 9)
    ) as requests (agent, outcome, count)`);
  await page.goto(`/sites/${site.id}`);
  assert.match(await page.innerText("#usage"), /Choose a period/);
  await page.getByRole("link", { name: "24 hours" }).click();
  await page.locator(".outcomes").waitFor();
  assert.deepEqual(await page.locator(".outcomes dd").allTextContents(), ["24,005", "1", "7", "9"]);
  const rows = page.getByRole("table", { name: "Requests by agent" }).locator("tbody tr");
  assert.deepEqual(await cells(rows.first()), ["5", "1", "0"]);
  assert.deepEqual(await cells(rows.filter({ hasText: "Other agents" })), ["23,978", "0", "7"]);
});
