// Two people in two browsers, and the pages of their organisation.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { text } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { execFileSync } from "node:child_process";
import { PASSWORD, press, signIn, signUp } from "./support/actors.js";
import { assertAccessible } from "./support/axe.js";
import { alert, confirm, storiesOf } from "./support/dashboard.js";
import { listen, startProduct, withPage } from "./support/product.js";

const MARKUP = `"></textarea></title><img src=x id=planted>`;
const received = [];
let product, receiver;
before(async () => {
  receiver = await listen(async (request, response) => {
    received.push({ id: request.headers["webhook-id"], ...JSON.parse(await text(request)) });
    response.writeHead(request.url == "/gone" ? 410 : 204).end();
  });
  product = await startProduct({ WEBHOOK_ALLOW: receiver.origin });
});
after(() => Promise.all([product.stop(), receiver.close()]));
const story = storiesOf(() => product);

const shownOnce = (page) => page.locator(".highlight pre").innerText();
const notice = (page) => page.getByRole("status").innerText();

async function addOrganisation(page, name) {
  await page.goto("/organizations");
  await page.getByLabel("Name").fill(name);
  await press(page, "Add organisation");
}

async function invite(page, email, role) {
  await page.goto("/team");
  const form = page.locator("form", { hasText: "Invite someone" });
  await form.getByLabel("E-mail").fill(email);
  await form.getByLabel("Role").selectOption(role);
  await press(page, "Invite");
  return shownOnce(page);
}

async function joinAsNewcomer(page, link) {
  await page.goto(link);
  await page.getByRole("link", { name: "Create an account" }).click();
  await page.getByLabel("Password").fill(PASSWORD);
  await press(page, "Sign up");
  await press(page, "Join");
}

story("two people share a site, and one is demoted and then removed in mid-session", async (ann, owner) => {
  const site = await owner.site("shop.example", "Teapots");
  await addOrganisation(ann, "Acme");
  const link = await invite(ann, " Bob@example.com ", "editor");
  await ann.goto(`/sites/${site.id}`);
  await confirm(ann, "Transfer site");
  assert.match(await notice(ann), /transferred/);

  await withPage(product, async (bob) => {
    await joinAsNewcomer(bob, link);
    assert.equal(await notice(bob), "You have joined Acme.");
    await bob.goto(`/sites/${site.id}`);
    await bob.getByLabel("Name").fill("Blue teapots");
    await press(bob, "Save site");
    await ann.goto("/audit");
    assert.match(await ann.locator(".audit tbody tr").first().innerText(), /site.updated\s+name: Blue teapots[^]*bob@example.com/);

    await ann.goto("/team");
    const row = ann.getByRole("row", { name: /bob@example.com/ });
    await row.getByRole("button", { name: "Change role" }).click();
    await ann.getByRole("dialog").getByLabel("Role").selectOption("viewer");
    await press(ann, "Change role", ann.getByRole("dialog"));
    await press(bob, "Disable site");
    assert.match(await bob.innerText("main"), /takes the role of editor, and yours is viewer/);
    await bob.goto(`/sites/${site.id}`);
    assert.equal(await bob.locator("main form[method=post] button:visible, main [data-confirm]").count(), 0);
    assert.doesNotMatch(await bob.content(), /secret_test_/);

    await confirm(ann, "Remove", row);
    await bob.getByText("you no longer have access to it").waitFor();
    assert.equal((await bob.reload()).status(), 404);
    await bob.goto("/sites");
    assert.match(await bob.innerText("main"), /no longer in the organisation that you had open[^]*No sites yet/);
    assert.equal((await bob.goto(link)).status(), 400);
  });
  await ann.goto(`/sites/${site.id}`);
  await ann.getByRole("button", { name: "Disable site" }).waitFor();
});

story("a form stays in the organisation that it was shown in", async (page, owner) => {
  await page.goto("/agents");
  await page.getByLabel("Name").fill("Mine");
  await addOrganisation(await page.context().newPage(), "Acme");
  await press(page, "Add agent");
  assert.deepEqual((await owner.call("GET", "/agents")).agents.map(({ name }) => name), ["Mine"]);
  assert.match(await page.locator(".place").innerText(), /^Personal/);
});

story("a policy's change shows as a difference, is undone, and is exported", async (page, owner) => {
  const site = await owner.site("shop.example", "=Shop");
  const deny = (agents) => owner.call("PATCH", `/sites/${site.id}`, { policy: { default: "allow", rules: [{ effect: "deny", agents }] } });
  await deny(["agent_a_0000", "agent_b_0000"]);
  await deny(["agent_a_0000", "agent_c_0000"]);
  await page.goto(`/sites/${site.id}`);
  await page.getByRole("link", { name: "History" }).click();
  await page.getByRole("link", { name: "site.updated" }).first().click();
  await page.locator("del").waitFor();
  const lines = async (tag) => (await page.locator(tag).allTextContents()).map((line) => line.trim());
  assert.deepEqual([await lines("del"), await lines("ins")], [["agents: agent_b_0000"], ["agents: agent_c_0000"]]);

  await deny(["agent_d_0000"]);
  await confirm(page, "Restore the earlier policy");
  assert.match(await alert(page), /changed after this page was opened/);
  assert.match(await page.locator("dialog").textContent(), /changed again since/);
  await confirm(page, "Restore the earlier policy");
  assert.deepEqual((await owner.call("GET", `/sites/${site.id}`)).site.policy.rules[0].agents, ["agent_a_0000", "agent_b_0000"]);

  await page.goto("/audit");
  await page.getByLabel("Action").selectOption("site.updated");
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "Export CSV" }).click()]);
  const [head, ...rows] = (await readFile(await download.path(), "utf8")).trim().split("\r\n");
  assert.equal(head, "created_at,id,actor_type,actor_id,actor_name,action,target,target_name,before,after");
  assert.equal(rows.filter((row) => row.includes(`"${owner.email}","site.updated","${site.id}","'=Shop"`)).length, 4);
  assert.equal(rows.length, 4);
});

story("an API key is made and deleted, and a webhook is tested, resent and seen to be switched off", async (page) => {
  await page.goto("/team/keys");
  await page.getByLabel("Name").fill("Deploy job");
  await press(page, "Add key");
  const key = await shownOnce(page);
  assert.deepEqual(await product.call("GET", "/sites", undefined, key), { sites: [] });
  await confirm(page, "Delete key");
  assert.equal((await product.call("GET", "/sites", undefined, key)).error.code, "INVALID_SESSION");

  await page.getByRole("link", { name: "Webhooks" }).click();
  await page.getByLabel("URL").fill(`${receiver.origin}/hook`);
  await page.getByLabel("Types").fill("proof.rejectd");
  await press(page, "Add webhook");
  assert.match(await alert(page), /types \(no. 1\): expected a type/);
  await page.getByLabel("Types").fill("proof.rejected, Agent.*\n");
  await press(page, "Add webhook");
  assert.match(await shownOnce(page), /^whsec_/);
  await press(page, "Send a test");
  await page.locator("#deliveries .delivered").waitFor();
  await page.getByLabel("URL").fill(`${receiver.origin}/gone`);
  await press(page, "Save webhook");
  await press(page, "Resend");
  await page.getByText("Switched off", { exact: true }).waitFor();
  await page.reload();
  assert.match(await page.innerText("main"), /answered 410/);
  assert.deepEqual(received.map(({ id, type }) => [id, type]), Array(2).fill([received[0].id, "webhook.test"]));
});

test("where sign-up is closed, an invitation admits a new person once the operator allows it", async () => {
  const closed = await startProduct({ SIGNUP: "closed" });
  const server = (input, ...words) =>
    execFileSync("sh", ["-c", '. "$0/env" && exec "$@"', closed.folder, closed.program("notahuman-server"), ...words], { input, encoding: "utf8" });
  try {
    const [, id] = server(PASSWORD, "users", "add", "boss@example.com", "--password-stdin").match(/\((.*)\)/);
    await withPage(closed, async (boss) => {
      await signIn(boss, "boss@example.com");
      const link = await invite(boss, "new@example.com", "viewer");
      await withPage(closed, async (page) => {
        await page.goto(link);
        assert.match(await page.innerText("main"), /Sign-up is closed here/);
        server("", "organizations", "allow-invitations", id);
        await joinAsNewcomer(page, link);
        assert.equal(await notice(page), "You have joined boss@example.com.");
      });
    });
  } finally {
    await closed.stop();
  }
});

test("each page of a team is accessible, fits, and shows markup as text", async () => {
  const [owner, colleague] = [await signUp(product), await signUp(product)];
  const { user } = await owner.call("GET", "/me");
  await owner.call("PATCH", `/organizations/${user.id}`, { name: MARKUP });
  await colleague.call("PATCH", "/me", { display_name: MARKUP });
  const invited = (email) => owner.call("POST", `/organizations/${user.id}/invitations`, { email, role: "editor" });
  await colleague.call("POST", "/invitations/accept", { token: (await invited(colleague.email)).token });
  const { secret } = await owner.call("POST", "/api-keys", { name: MARKUP, role: "editor" });
  const { webhook } = await owner.call("POST", "/webhooks", { url: receiver.origin, types: ["site.*"] });
  const site = await owner.site("shop.example", MARKUP);
  await product.call("PATCH", `/sites/${site.id}`, { policy: { default: "deny", rules: [{ effect: "allow", note: MARKUP }] } }, secret);
  const { entries } = await owner.call("GET", "/audit");
  const pages = {
    organizations: ["/organizations", 1],
    members: ["/team", 1],
    invitation: [(await invited("guest@example.com")).url, 1],
    "api-keys": ["/team/keys", 1],
    webhooks: ["/team/webhooks", 0],
    webhook: [`/team/webhooks/${webhook.id}`, 0],
    audit: ["/audit", 4],
    entry: [`/audit/${entries[0].id}`, 3],
  };
  for (const [look, options] of Object.entries({ light: {}, phone: { colorScheme: "dark", viewport: { width: 375, height: 720 } } })) {
    await withPage(product, async (page) => {
      await signIn(page, owner.email);
      for (const [name, [path, planted]] of Object.entries(pages)) {
        await page.goto(path);
        if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${look}.png`, fullPage: true });
        assert.ok((await page.innerText("main")).split(MARKUP).length > planted, `${name} lacks the text`);
        assert.equal(await page.locator("#planted").count(), 0);
        assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
        await assertAccessible(page);
      }
    }, options);
  }
});
