// A long policy: saving it, showing it, and deciding by it.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { challengeFor } from "../support/actors.js";
import { curl, measure, printHeadings, timeRequest } from "../support/measure.js";
import { checkedForm } from "./editor.js";

const MAX_BODY = 32_000;
const GATE_REQUESTS = 20_000;

/** Partners with quotas, blocked agents, domains, directories and closed actions, in turn. */
function mixedRule(n) {
  const agents = [`agent_partner_${hash("md5", String(n)).slice(0, 4)}`];
  return [
    { effect: "allow", agents, quota: { requests: 100 + n, per: "minute" } },
    { effect: "deny", agents },
    { effect: "allow", domains: [`*.partner${n}.example`], actions: ["search"] },
    { effect: "deny", agents: [`https://bot${n}.example`] },
    { effect: "deny", actions: [`admin/${n}`] },
  ][n % 5];
}

const shortRule = (n) => ({ effect: "deny", actions: [n.toString(36)] });

function largestThatFits(count, rule) {
  const policy = { default: "allow", rules: Array.from({ length: count }, (_, n) => rule(n)) };
  // With room for `pass_ttl`.
  while (JSON.stringify({ policy }).length > MAX_BODY - 20) policy.rules.pop();
  return policy;
}

export async function policy(start, count) {
  await using stage = await start();
  const { product, owner, time } = stage;
  const [site, agent] = [await owner.site("https://shop.example"), await owner.agent()];
  const { token } = await agent.answer(await challengeFor(product, site, { action: "access" }));
  const { pass } = await product.call("POST", "/passes", { token, site_key: site.site_key });
  console.log(`A request on a pass, with no rules: ${await gateCost(product, site, pass)} µs of the server's CPU`);

  const mixed = largestThatFits(count, mixedRule);
  for (const policy of mixed.rules.length < count ? [mixed, largestThatFits(count, shortRule)] : [mixed]) {
    const { length } = policy.rules;
    printHeadings(`${length} ${policy == mixed ? "mixed" : "short"} rules${length < count ? ", all that fit a body" : ""}, ms`);
    let saves = 0;
    const changed = () => JSON.stringify({ policy: { ...policy, pass_ttl: 900 + saves++ } });
    const save = () => timeRequest(`${product.issuer}/api/v1/sites/${site.id}`, owner.headers, "--request", "PATCH", "--json", changed());
    await measure("API: save (100 ms are for replicas)", null, 10, save, 1);
    await time("API: the site", `/api/v1/sites/${site.id}`);
    await time("API: preview", `/api/v1/sites/${site.id}/policy/preview`, { request: ["--json", changed()] });
    await time("the site's page", `/sites/${site.id}`);
    await time("the editor", `/sites/${site.id}/policy`);
    const form = await checkedForm(product, owner, site, { default: "deny" });
    if (form.length > MAX_BODY) console.log(`  its form has ${form.length} bytes, and cannot be sent`);
    else await time("  checking a change", `/sites/${site.id}/policy`, { request: ["--data", form] });
    console.log(`A request on a pass, which no rule matches: ${await gateCost(product, site, pass)} µs of the server's CPU`);
  }
}

async function gateCost(product, site, pass) {
  // Linux counts in hundredths of a second.
  const used = () => readFileSync(`/proc/${product.pid}/stat`, "utf8").split(" ").slice(13, 15).reduce((sum, ticks) => sum + ticks * 10_000, 0);
  const url = `${product.issuer}/api/v1/gate/${site.site_key}?origin=${site.origins[0]}&passes=on&request_id=[1-${GATE_REQUESTS}]`;
  const before = used();
  const statuses = await curl(url, { "notahuman-pass": pass }, "%{http_code}", "--parallel", "--no-progress-meter");
  assert.ok(statuses == "200".repeat(GATE_REQUESTS), "the gate refused the pass");
  return Math.round((used() - before) / GATE_REQUESTS);
}
