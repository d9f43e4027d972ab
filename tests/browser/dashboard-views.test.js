// What the dashboard shows is true, and up to date.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { after, before } from "node:test";
import { PASSWORD, challengeFor, press, signIn, signUp, widgetIn } from "./support/actors.js";
import { confirm, rows, storiesOf } from "./support/dashboard.js";
import { startProduct } from "./support/product.js";

let product;
before(async () => (product = await startProduct()));
after(() => product.stop());

const story = storiesOf(() => product);
const proof = async (agent, site, terms) => agent.answer(await challengeFor(product, site, terms));

const accessToken = async ({ email }) => (await product.call("POST", "/auth/v1/token?grant_type=password", { email, password: PASSWORD })).access_token;

function shell(command) {
  const env = { ...process.env, PATH: `${product.program("")}:${process.env.PATH}`, NOTAHUMAN_IDENTITY: join(product.folder, "registered.json") };
  return execFileSync("sh", ["-ec", command], { env, encoding: "utf8", stdio: "pipe" });
}

story("an agent's key shows while its register command is selected, and an agent without one is not active", async (page) => {
  await page.goto("/agents");
  await page.getByLabel("Name").fill("Nova");
  await press(page, "Add agent");
  const command = page.locator(".highlight pre");
  await command.evaluate((text) => getSelection().selectAllChildren(text));
  shell(await command.innerText());
  await page.locator("#keys .badge.active").waitFor();
  await rows(page).getByText("registered").waitFor();
  assert.equal(await rows(page).locator(".badge.verified").count(), 0);

  await confirm(page, "Revoke key");
  assert.match(await page.innerText("#agent .badge"), /no usable key/i);
  await page.goto("/agents");
  assert.match(await page.innerText("tbody .badge"), /no usable key/i);
});

story("a feed that cannot update says so, and is live again once it can", async (page, owner) => {
  const live = (isTicked) => page.locator(isTicked ? "#live:checked" : "#live:not(:checked)").waitFor();
  await page.goto("/events");
  await product.whileUnreachable(async () => {
    await live(false);
    assert.match(await page.innerText("#live-status"), /cannot be reached/);
  });
  await live(true);
  assert.equal(await page.innerText("#live-status"), "");
  await fetch(`${product.issuer}/auth/v1/logout?scope=global`, { method: "POST", headers: { authorization: `Bearer ${await accessToken(owner)}` } });
  await live(false);
  assert.match(await page.innerText("#live-status"), /signed out/);
  await signIn(await page.context().newPage(), (await signUp(product)).email);
  await page.bringToFront();
  await page.locator("#live-status").getByText("another account").waitFor();
});

story("the overview follows its events, names its agents, and gives reasons in an owner's words", async (page, owner) => {
  const [site, own, stranger] = [await owner.site("example.com"), await owner.agent("Nova"), await (await signUp(product)).agent("Atlas")];
  await owner.call("PATCH", `/sites/${site.id}`, { policy: { default: "allow", rules: [{ effect: "deny", actions: ["refund"] }] } });
  await page.goto("/");
  await proof(own, site);
  await proof(stranger, site);
  await proof(stranger, site, { action: "refund" });
  await page.locator(".figures").getByText("66.6%").waitFor();
  await page.locator("#top-reasons").getByText("allow its id in the policy").waitFor();
  await rows(page).getByText("The site's policy denies this agent.").waitFor();

  const top = page.locator("#top-agents");
  assert.equal(await top.getByRole("link", { name: "Nova" }).getAttribute("href"), `/agents/${own.id}`);
  await page.goto(await top.getByRole("link", { name: "Atlas" }).getAttribute("href"));
  assert.deepEqual([await page.innerText("h1"), await page.locator("td.count").allInnerTexts()], ["Atlas", ["1", "1"]]);
  await confirm(page, "Block this agent");
  assert.equal((await proof(stranger, site)).error.code, "AGENT_NOT_ALLOWED");

  const unmet = await (await signUp(product)).agent("A private name");
  await page.goto(`/visitor?id=${unmet.id}`);
  assert.equal(await page.innerText("h1"), unmet.id);
});

function haveOverlap(cells) {
  const boxes = cells.map((cell) => cell.getBoundingClientRect());
  const overlap = (a, b) => a != b && a.left + 1 < b.right && b.left + 1 < a.right && a.top + 1 < b.bottom && b.top + 1 < a.bottom;
  return boxes.some((a) => boxes.some((b) => overlap(a, b)));
}

story("the events table keeps its ids whole beside the menu", async (page, owner) => {
  const [site, agent] = [await owner.site("shop.example.com"), await owner.agent("Shopping")];
  await owner.call("PATCH", `/sites/${site.id}`, { policy: { default: "deny" } });
  await proof(agent, site, { action: "checkout" });
  await page.goto("/events");
  await rows(page).getByText("AGENT_NOT_ALLOWED").waitFor();
  for (const width of [870, 900, 1000, 1280]) {
    await page.setViewportSize({ width, height: 700 });
    const wrapped = (codes) => codes.filter((code) => code.offsetHeight > 25).map((code) => code.textContent);
    assert.equal(await rows(page).first().locator("td").evaluateAll(haveOverlap), false, `at ${width}`);
    assert.deepEqual(await rows(page).first().locator("code").evaluateAll(wrapped), [], `at ${width}`);
  }
});

async function runAgent(page, outcome) {
  await widgetIn(page, "pending");
  await page.getByRole("button", { name: "Run the agent" }).click();
  await page.locator("#outcome").getByText(outcome).waitFor();
}

story("the playground works in two tabs, and ticks no step that failed", async (page, owner) => {
  const site = await owner.site("example.com");
  const setDefault = (effect) => owner.call("PATCH", `/sites/${site.id}`, { policy: { default: effect } });
  const steps = (state) => page.locator(`.trace .${state}`).evaluateAll((items) => items.map((item) => item.id));
  await setDefault("deny");
  await page.goto("/playground");
  await runAgent(page, "AGENT_NOT_ALLOWED");
  assert.deepEqual([await steps("done"), await steps("failed")], [["make", "register", "read", "sign"], ["prove"]]);

  await setDefault("allow");
  const second = await page.context().newPage();
  await second.goto("/playground");
  await runAgent(second, "Now place the order");
  await second.close();
  const [agent] = (await owner.call("GET", "/agents")).agents;
  const { keys } = await owner.call("GET", `/agents/${agent.id}/keys`);
  assert.deepEqual(keys.map((key) => key.status), ["active", "active"]);
  await owner.call("POST", `/agents/${agent.id}/keys/${keys[1].id}/revoke`);
  await runAgent(page, "Now place the order");

  await widgetIn(page, "verified");
  await page.evaluate(() => {
    const real = fetch;
    let spends = 0;
    window.fetch = (url, request) => (String(url).endsWith("/tokens/verify") && ++spends == 2 ? Promise.reject(new Error("Offline")) : real(url, request));
  });
  await page.getByRole("button", { name: "Place the order" }).click();
  await page.locator("#outcome").getByText("Offline").waitFor();
  assert.deepEqual([(await steps("done")).at(-1), await steps("failed")], ["spend", ["replay"]]);
});

story("a site's page has commands that get a test token and spend it", async (page, owner) => {
  await page.goto(`/sites/${(await owner.site("example.com")).id}`);
  const commands = await page.locator(".copyable", { has: page.getByLabel("Copy the test commands") }).locator("pre").innerText();
  const { mode, consumed } = JSON.parse(shell(commands));
  assert.deepEqual([mode, consumed], ["test", true]);
});

story("every example of the reference is a request that the API takes", async (page, owner) => {
  const site = await owner.site("shop.example");
  const agent = await owner.agent();
  const { challenge_id } = await challengeFor(product, { ...site, site_key: site.test_site_key });
  const { registration_token } = await owner.call("POST", `/agents/${agent.id}/registration-tokens`);
  const { token } = await proof(agent, site, { action: "checkout" });
  const { publicKey } = await crypto.subtle.generateKey("Ed25519", true, ["sign", "verify"]);
  const values = {
    ACCESS_TOKEN: await accessToken(owner), REGISTRATION_TOKEN: registration_token, TOKEN: token, SECRET: site.secret,
    SITE_ID: site.id, SITE_KEY: site.site_key, AGENT_ID: agent.id, KEY_ID: agent.keyId, CHALLENGE_ID: challenge_id,
    PUBLIC_KEY: (await crypto.subtle.exportKey("jwk", publicKey)).x, EMAIL: "reader@example.com",
    ORGANIZATION_ID: (await owner.call("POST", "/organizations", { name: "Other" })).organization.id,
  };
  await page.goto("/reference");
  const examples = await page.locator("details:has(.verb)").evaluateAll((all) => all.map((it) => [it.id, it.querySelector("pre")?.textContent]));
  const endsSomething = ([id]) => Number(/^(delete|revoke|disable|void|transfer)/.test(id)) + 2 * Number(/^(updateUser|signOut)/.test(id));
  for (const [id, example] of examples.sort((a, b) => endsSomething(a) - endsSomething(b))) {
    assert.match(example ?? "", /^curl /, id);
    const answer = shell(example.replace(/\b[A-Z_]+\b/g, (word) => values[word] ?? word));
    assert.doesNotMatch(answer, /VALIDATION_FAILED|UNSUPPORTED_MEDIA|METHOD_NOT_ALLOWED|AUTHENTICATION_REQUIRED|missing-input/i, id);
  }
});

story("the reference marks as required what a request cannot do without", async (page) => {
  const needs = (id) => page.locator(`#${id} table:has(small)`).evaluateAll((tables) =>
    tables.map((table) => [...table.querySelectorAll("th:has(small)")].filter((name) => name.lastChild.textContent == "required").map((name) => name.firstChild.textContent)));
  await page.goto("/reference");
  assert.deepEqual(await needs("prove"), [["agent_id", "challenge_id", "created", "key_id", "signature"], ["challenge_id"]]);
  assert.deepEqual(await needs("proveAt"), [["agent_id", "created", "key_id", "signature"]]);
  assert.deepEqual([await needs("siteverify"), await needs("siteverifyByQuery")], [[["response", "secret"]], [["secret", "response"]]]);
  assert.deepEqual(await needs("signIn"), [["grant_type"], ["email", "password"], ["refresh_token"]]);
  assert.deepEqual([await needs("Rule"), await needs("Event")], [[["effect"]], []]);
});
