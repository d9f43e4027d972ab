// How soon the widget shows a proof, and how fast pages render over a long history. Run by `scripts/bench pages`.
import assert from "node:assert/strict";
import { challengeUrl, openShop, signIn, signUp } from "./support/actors.js";
import { addHistory } from "./support/history.js";
import { measure, printHeadings, readOptions, timeRequest } from "./support/measure.js";
import { startProduct, withPage } from "./support/product.js";

const defaults = { events: "1000000", sites: "3", agents: "50", rounds: "200", profile: "dist" };
const { events, sites: siteCount, agents, rounds, profile } = readOptions(defaults);

const product = await startProduct({ LIMIT_SCALE: "100" }, { profile, isProxied: false });
const shop = await openShop(product);
try {
  const owner = await signUp(product);
  const [agent, sites] = [await owner.agent(), []];
  while (sites.length < siteCount) sites.push(await owner.site(shop.origin));
  console.log(`Adding ${events} events over 28 days, for ${siteCount} sites and ${agents} agents`);
  addHistory(product, { events, sites, agents });
  printHeadings();

  await withPage(product, async (page) => {
    shop.html = `<script src="${product.issuer}/widget.js" async></script>
      <div class="notahuman" data-sitekey="${sites[0].site_key}" data-callback="onToken"></div>`;
    await page.goto(shop.origin);
    await measure('proof sent to "verified" shown', 100, rounds, async () => {
      await page.evaluate(() => {
        window.shown = new Promise((done) => (window.onToken = () => requestAnimationFrame(() => done(Date.now()))));
      });
      const challenge = await (await fetch(await challengeUrl(page))).json();
      const sent = Date.now();
      await agent.answer(challenge);
      const shown = await page.evaluate(() => window.shown);
      await page.evaluate(() => window.notahuman.reset());
      return shown - sent;
    });

    await signIn(page, owner.email);
    const cookie = (await page.context().cookies()).map(({ name, value }) => `${name}=${value}`).join("; ");
    await page.goto("about:blank");
    const fortnightAgo = new Date(Date.now() - 14 * 86_400_000).toISOString();
    for (const [name, path] of Object.entries({
      "overview, 24 hours": "/",
      "overview, 7 days": "/?period=7d",
      "overview, 30 days": "/?period=30d",
      events: "/events",
      "events, filtered, two weeks back": `/events?result=REJECTED&site_id=${sites[0].id}&until=${fortnightAgo}`,
      sites: "/sites",
      "one site": `/sites/${sites[0].id}`,
      agents: "/agents",
      "one agent": `/agents/${agent.id}`,
      "API reference": "/reference",
    })) {
      await measure(name, 50, rounds, () => timeRequest(product.issuer + path, { cookie }));
    }

    const began = performance.now();
    let lines = 0;
    for await (const chunk of (await fetch(`${product.issuer}/events.csv?kind=all`, { headers: { cookie } })).body) {
      for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, at + 1)) lines++;
    }
    assert.ok(lines > events);
    console.log(`CSV export: ${Math.round((lines / (performance.now() - began)) * 1000)} events a second`);
  });
} finally {
  await Promise.all([product.stop(), shop.close()]);
}
