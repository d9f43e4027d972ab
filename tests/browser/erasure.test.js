import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { after, before } from "node:test";
import { PASSWORD, press, signIn } from "./support/actors.js";
import { isFirefox } from "./support/browser.js";
import { alert, storiesOf } from "./support/dashboard.js";
import { psql } from "./support/history.js";
import { inspect } from "./support/inspect.js";
import { startProduct } from "./support/product.js";

let product;
before(async () => (product = await startProduct()));
after(() => product.stop());

const story = storiesOf(() => product);

async function erase(page, typed, button) {
  await page.getByLabel("To confirm").fill(typed);
  await press(page, button);
}

story("an account is exported, and deleted after a fresh sign-in", async (page, owner) => {
  const site = await owner.site("https://shop.example");
  await owner.call("POST", "/organizations", { name: "Alone" });
  psql(product, "-c", "update sessions set signed_in_at = now() - interval '6 minutes'");
  await page.goto("/account/erase");
  await page.getByRole("link", { name: "Sign in again" }).click();
  await page.getByLabel("Password").fill(PASSWORD);
  await press(page, "Sign in");
  assert.match(await page.innerText("main"), /“Alone” goes too/);
  await inspect(page, "erase-account");
  await erase(page, "someone@example.com", "Delete account");
  assert.match(await alert(page), /Nothing was deleted/);

  // Firefox's driver gives no download's content.
  if (!isFirefox) {
    const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "Download" }).click()]);
    const { account, organizations } = JSON.parse(await text(await download.createReadStream()));
    assert.deepEqual([account.email, organizations[0].sites[0].id, organizations[1].name], [owner.email, site.id, "Alone"]);
    await page.goto("/account/erase");
  }
  await erase(page, ` ${owner.email.toUpperCase()} `, "Delete account");
  assert.equal(await page.innerText("h1"), "Your account is deleted");
  await inspect(page, "erased");
  await signIn(page, owner.email);
  assert.equal(await alert(page), "Invalid login credentials");
});

story("an organisation is deleted by its name, and a personal one is not", async (page, owner) => {
  await page.goto("/organization/erase");
  assert.match(await page.innerText("main"), /only with its account/);
  const { organization } = await owner.call("POST", "/organizations", { name: "<i>Acme</i>" });
  const site = await owner.site("https://shop.example");
  await owner.call("POST", `/sites/${site.id}/transfer`, { organization_id: organization.id });
  await page.goto(`/sites/${site.id}`);
  await page.goto("/organization/erase");
  await inspect(page, "erase-organization");
  await erase(page, "<i>Acme</i>", "Delete organisation");
  assert.match(await page.getByRole("status").first().innerText(), /“<i>Acme<\/i>” is deleted/);
  assert.equal((await owner.call("GET", "/organizations")).organizations.length, 1);
});
