// Domains, published agents and workloads, in the dashboard.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { after, before } from "node:test";
import { challengeFor, press, signUp } from "./support/actors.js";
import { alert, confirm, rows, storiesOf } from "./support/dashboard.js";
import { inspect } from "./support/inspect.js";
import { freePorts, startProduct } from "./support/product.js";

let product, dnsPort;
before(async () => {
  [dnsPort] = await freePorts(1);
  product = await startProduct({ DNS_SERVERS: `127.0.0.1:${dnsPort}` });
});
after(() => product.stop());
const story = storiesOf(() => product);

/** Runs `steps` while a DNS server, which asks no other, has these TXT records. */
async function withRecords(records, steps) {
  const options = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/example/"];
  options.push("--listen-address=127.0.0.1", "--bind-interfaces", `--port=${dnsPort}`);
  options.push(...records.map(({ name, value }) => `--txt-record=${name},${value}`));
  const server = spawn("dnsmasq", options, { env: { PATH: `${process.env.PATH}:/usr/sbin` } });
  const exited = once(server, "exit");
  try {
    // It says that it has started only once it listens.
    assert.match(String(await Promise.race([once(server.stderr, "data"), exited])), /dnsmasq/);
    await steps();
  } finally {
    server.kill("SIGKILL");
    await exited;
  }
}

const card = (page, name) => page.getByRole("region", { name, exact: true });

story("a domain is proven and given to an agent, which is published", async (page, owner) => {
  const agent = await owner.agent("Nova");
  await page.getByRole("link", { name: "Domains" }).click();
  await page.getByLabel("Domain", { exact: true }).fill("acme");
  await press(page, "Add domain");
  assert.match(await alert(page), /expected a domain/);
  await page.getByLabel("Domain", { exact: true }).fill(" https://Acme.Example/ ");
  await press(page, "Add domain");
  const [name, value] = await card(page, "acme.example").locator("pre").allTextContents();
  await withRecords([], () => press(page, "Check now"));
  assert.match(await alert(page), /no TXT record/);
  await inspect(page, "domain-pending");
  await withRecords([{ name, value }], () => press(page, "Check now"));
  assert.equal(await card(page, "acme.example").locator(".badge").textContent(), "proven");

  await page.goto(`/agents/${agent.id}`);
  await page.getByLabel("Proven domain").selectOption("acme.example");
  await press(page, "Save domain");
  await press(page, "Publish agent");
  const url = await page.innerText("#published pre");
  assert.equal(url, `${product.issuer}/a/${agent.id}`);
  assert.equal((await (await fetch(url)).json()).keys.length, 1);
  await inspect(page, "agent-published");
  await confirm(page, "Stop publishing");
  assert.equal((await fetch(url)).status, 404);

  await page.goto("/domains");
  await withRecords([], () => press(page, "Check now"));
  await page.goto("/domains");
  assert.match(await card(page, "acme.example").innerText(), /Unless one passes, it lapses[^]*Nova/);
  await inspect(page, "domain-failing");
  await confirm(page, "Delete domain");
  assert.equal((await owner.call("GET", `/agents/${agent.id}`)).agent.domain, null);
});

story("a site's owner sees a look-alike as punycode, and a name is never shown as a domain", async (page, owner) => {
  const [site, stranger] = [await owner.site("example.com"), await signUp(product)];
  const [proven, named] = [await stranger.agent("Acme"), await stranger.agent("✓ acme.example")];
  const { domain, record } = (await stranger.call("POST", "/domains", { domain: "\u0430cme.example" })).domain;
  await withRecords([record], () => stranger.call("POST", `/domains/${domain}/check`));
  await stranger.call("PATCH", `/agents/${proven.id}`, { domain: "\u0430cme.example" });
  for (const agent of [proven, named]) await agent.answer(await challengeFor(product, site));

  await page.goto("/events");
  await rows(page).nth(1).waitFor();
  assert.deepEqual(await page.locator(".domain").allTextContents(), ["Proven domain: xn--cme-5cd.example"]);
  await inspect(page, "feed-domains");
  await page.goto(`/visitor?id=${proven.id}`);
  assert.match(await page.innerText("main header"), /has proven the domain xn--cme-5cd\.example/);
  await inspect(page, "visitor-domain");
  await page.goto(`/visitor?id=${named.id}`);
  assert.match(await page.innerText("main header"), /no proven domain/);
});

story("a trust is added, explained when it is wrong, and deleted", async (page, owner) => {
  const { agent } = await owner.call("POST", "/agents", { name: "Crawler" });
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const [shown, secret] = [publicKey, privateKey].map((key) => JSON.stringify({ keys: [key.export({ format: "jwk" })] }));
  const keys = page.getByLabel("The issuer's public keys");
  await page.goto(`/agents/${agent.id}`);
  await page.getByText("Trust a platform's tokens").click();
  await page.getByLabel("Issuer", { exact: true }).fill("https://ci.example/");
  await page.getByLabel("Subject").fill("repo:*");
  await page.getByLabel("More claims").fill("owner_id = 7\n\nnote=<b>a=b</b>\n");
  await keys.fill(shown);
  await press(page, "Add trust");
  assert.match(await alert(page), /subject: that would trust all/);
  assert.equal(await keys.inputValue(), shown);
  await page.getByLabel("Subject").fill("repo:acme/*");
  await keys.fill(secret);
  await press(page, "Add trust");
  assert.match(await alert(page), /private/);
  assert.equal(await keys.inputValue(), "");
  await inspect(page, "trust-refused");
  await keys.fill(shown);
  await press(page, "Add trust");

  const trusts = async () => (await owner.call("GET", `/agents/${agent.id}/trusts`)).trusts;
  assert.deepEqual((await trusts())[0].claims, { note: "<b>a=b</b>", owner_id: "7" });
  assert.match(await page.innerText("#workloads"), new RegExp(`repo:acme/\\*[^]*note=<b>a=b</b>[^]*AGENT_ID=${agent.id}`));
  await inspect(page, "trust-added");
  await confirm(page, "Delete trust");
  assert.deepEqual(await trusts(), []);
});
