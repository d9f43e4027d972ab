// Rules by domain, and OAuth, in the policy editor and on the site's page.
import assert from "node:assert/strict";
import { after, before } from "node:test";
import { press } from "./support/actors.js";
import { assertAccessible } from "./support/axe.js";
import { alert, rule, storiesOf } from "./support/dashboard.js";
import { startProduct } from "./support/product.js";

let product;
before(async () => (product = await startProduct()));
after(() => product.stop());
const story = storiesOf(() => product);

story("one rule admits a company's agents, and OAuth's URLs appear once it is on", async (page, owner) => {
  const site = await owner.site("example.com");
  await page.goto(`/sites/${site.id}`);
  assert.equal(await page.locator("#oauth pre").count(), 0);
  await page.getByRole("link", { name: "let them in the policy" }).click();
  await press(page, "Add a rule");
  await rule(page, 1).getByLabel("Any agent").check();
  await rule(page, 1).getByLabel("Proven domains").fill("acme");
  await page.getByLabel("When no rule matches").selectOption("deny");
  await page.getByLabel("Let OAuth and MCP clients").check();
  await press(page, "Save policy");
  assert.match(await alert(page), /expected a domain such as acme.example/);
  await rule(page, 1).getByLabel("Proven domains").fill(" Acme.Example.\r\n*.\u0430cme.example");
  await assertAccessible(page);
  await press(page, "Save policy");

  const rules = [{ effect: "allow", domains: ["acme.example", "*.xn--cme-5cd.example"] }];
  const policy = async () => (await owner.call("GET", `/sites/${site.id}`)).site.policy;
  assert.deepEqual(await policy(), { default: "deny", rules, hosted_agents: false, oauth: true });
  assert.match(await page.innerText("#policy"), /Only agents of the named domains pass[^]*any agent of acme.example, \*.xn--cme-5cd.example, for any/);
  const [issuer, metadata, token, introspection] = await page.locator("#oauth pre").allInnerTexts();
  const served = await (await fetch(metadata)).json();
  assert.deepEqual([served.issuer, served.token_endpoint, served.introspection_endpoint], [issuer, token, introspection]);
  await assertAccessible(page);

  const saved = await policy();
  await page.goto(`/sites/${site.id}/policy`);
  await press(page, "Save policy");
  assert.deepEqual(await policy(), saved);
});

story("the editor warns of a policy with too many rules for its form", async (page, owner) => {
  const site = await owner.site("example.com");
  const open = async (length) => {
    const rules = Array.from({ length }, (_, n) => ({ effect: "deny", actions: [`a${n}`] }));
    await owner.call("PATCH", `/sites/${site.id}`, { policy: { default: "allow", rules } });
    await page.goto(`/sites/${site.id}/policy`);
    return page.locator(".notice.warn", { hasText: "so large that the form may be refused" }).count();
  };
  assert.deepEqual([await open(250), await open(185)], [1, 0]);
  await Promise.all([page.waitForEvent("load"), page.locator("[value=add]").click()]);
  assert.equal(await page.locator("[name=effect]").count(), 186);
});
