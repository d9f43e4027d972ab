// Who the widget and the public page say an agent is, at its home and at another deployment.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { challengeUrl, press, signUp, widgetIn } from "./support/actors.js";
import { assertAccessible } from "./support/axe.js";
import { psql } from "./support/history.js";
import { startProduct } from "./support/product.js";
import { div, product, script, shop, story, verify, visit } from "./support/stage.js";

/** Its first letter is Cyrillic. */
const LOOK_ALIKE = new URL("https://\u0430cme.example").host;

story("a proven domain is shown as punycode, apart from a name that claims another", async (page) => {
  const owner = await signUp(product);
  const agent = await owner.agent("<b>Proven domain: acme.example</b>");
  await visit(page);
  await verify(page, undefined, { by: agent });
  assert.match(await page.locator(".nah small").innerText(), /^No proven domain\./);

  // As a proof by DNS would leave it. The edit has the replicas read it.
  psql(product, "-c", `insert into agent_profiles (agent_id, domain) values ('${agent.id}', '${LOOK_ALIKE}')`);
  await owner.call("PATCH", `/agents/${agent.id}`, { published: true });
  await visit(page);
  await verify(page, undefined, { by: agent });
  assert.equal(await page.locator(".nah small").innerText(), "Proven domain: xn--cme-5cd.example. The name is its own choice.");
  await assertAccessible(page);

  await page.goto(`/a/${agent.id}`);
  const [domain, name, id, elsewhere] = await page.locator("dd").allInnerTexts();
  assert.match(domain, /^xn--cme-5cd\.example\s+proven$/i);
  assert.match(name, /^<b>Proven domain: acme.example<\/b> \(its own choice/);
  assert.deepEqual([id, elsewhere], [agent.id, `${product.issuer}/a/${agent.id}`]);
  await assertAccessible(page);
});

story("a published agent passes the widget of another deployment", async (page) => {
  const [abroad, spendAtHome] = [await startProduct({ OUTBOUND_ALLOW: product.issuer }), shop.spend];
  try {
    const env = { ...process.env, NOTAHUMAN_IDENTITY: join(abroad.folder, "visitor.json") };
    const notahuman = (...words) => promisify(execFile)(product.program("notahuman"), words, { env });
    const owner = await signUp(product);
    const { agent } = await owner.call("POST", "/agents", { name: "Nova", published: true });
    const { registration_token } = await owner.call("POST", `/agents/${agent.id}/registration-tokens`);
    await notahuman("register", "--issuer", product.issuer, "--token", registration_token);

    const site = await (await signUp(abroad)).site(shop.origin);
    shop.spend = (token) => abroad.call("POST", "/tokens/verify", { token, secret: site.secret });
    shop.policy = `default-src 'none'; img-src data:; script-src ${abroad.issuer}; connect-src ${abroad.issuer}`;
    await visit(page, div("", site.site_key), script().replace(product.issuer, abroad.issuer));
    await notahuman("prove", await challengeUrl(page), "--origin", shop.origin, "--issuer", abroad.issuer);
    await widgetIn(page, "verified");
    await press(page, "Buy");
    assert.equal(await page.innerText("main"), `Welcome, ${product.issuer}/a/${agent.id}`);
  } finally {
    shop.spend = spendAtHome;
    await abroad.stop();
  }
});
