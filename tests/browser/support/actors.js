// An owner, an agent and a shop.
import assert from "node:assert/strict";
import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { text } from "node:stream/consumers";
import { listen } from "./product.js";
import { certificate, newVisitor } from "./proxy.js";

export const PASSWORD = "correct horse battery";

export async function signUp(product, email = `${randomUUID()}@example.com`) {
  const { access_token } = await product.call("POST", "/auth/v1/signup", { email, password: PASSWORD });
  const call = (method, path, body) => product.call(method, path, body, access_token);
  return {
    email,
    call,
    /** Its session, for pages and for the API. */
    headers: { cookie: `notahuman_access=${access_token}`, authorization: `Bearer ${access_token}` },
    async site(origin, name = "Shop") {
      const { site, secret } = await call("POST", "/sites", { name, origins: [origin] });
      return { ...site, secret };
    },
    async agent(name = "Nova", label = undefined) {
      const { agent } = await call("POST", "/agents", { name, description: label });
      const { registration_token } = await call("POST", `/agents/${agent.id}/registration-tokens`);
      return register(product, registration_token, label);
    },
  };
}

/** An agent with only HTTP and Ed25519, which takes the signature base from /llms.txt. */
async function register(product, token, label) {
  const base = (await (await fetch(`${product.issuer}/llms.txt`)).text()).split("```")[1].trim();
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const public_key = publicKey.export({ format: "jwk" }).x;
  const { agent, key, challenge } = await product.call("POST", "/registration/keys", { public_key, label }, token);
  const answer = (challenge) => {
    const proof = { challenge_id: challenge.challenge_id, agent_id: agent.id, key_id: key.id };
    proof.created = Math.floor(Date.now() / 1000);
    const signed = base.replace(/<(\w+)>/g, (_, name) => proof[name] ?? challenge[name] ?? "");
    const signature = sign(null, Buffer.from(signed), privateKey).toString("base64url");
    return product.call("POST", "/verify", { ...proof, signature });
  };
  assert.equal((await answer(challenge)).verified, true);
  return { id: agent.id, keyId: key.id, answer, prove: async (url) => answer(await (await fetch(url)).json()) };
}

export async function challengeFor(product, site, terms) {
  const headers = { "content-type": "application/json", origin: site.origins[0], "user-agent": newVisitor() };
  const body = JSON.stringify({ site_key: site.site_key, ...terms });
  return (await fetch(`${product.issuer}/api/v1/challenges`, { method: "POST", headers, body })).json();
}

/** A site on another origin, with a strict CSP. It serves `shop.html` and `shop.script`, and `shop.spend` judges what is posted. */
export async function openShop(product) {
  const policy = `default-src 'none'; img-src data:; script-src ${product.issuer}; connect-src 'self' ${product.issuer}; require-trusted-types-for 'script'`;
  const shop = await listen(async (request, response) => {
    if (request.url == "/script.js") return response.writeHead(200, { "content-type": "text/javascript" }).end(shop.script);
    if (request.url.startsWith("/report?")) shop.onReport(new URL(request.url, shop.origin).searchParams);
    const form = new URLSearchParams(await text(request));
    const answer = request.method == "POST" && (await shop.spend(form.get("notahuman-response")));
    response.writeHead(200, { "content-type": "text/html; charset=utf-8", "content-security-policy": shop.policy ?? policy });
    const content = answer ? (answer.error?.code ?? `Welcome, ${answer.agent.id}`) : shop.html;
    response.end(`<!doctype html><html lang="en"><title>Shop</title><link rel="icon" href="data:,">${shop.head ?? ""}<main>${content}</main>`);
  }, Boolean(certificate));
  return shop;
}

export const widgetIn = (page, status, selector = ".notahuman") =>
  page.locator(`${selector}[data-status="${status}"]`).waitFor({ state: "attached" });

/** The URL of the pending challenge, once that is not `old`. */
export const challengeUrl = (page, old = "", selector = ".notahuman") =>
  page.locator(`${selector}[data-challenge-url]:not([data-challenge-url="${old}"])`).getAttribute("data-challenge-url");

export async function signIn(page, email, password = PASSWORD) {
  await page.goto("/signin");
  await page.getByLabel("E-mail").fill(email);
  await page.getByLabel("Password").fill(password);
  await press(page, "Sign in");
}

/** Presses a form's button, and waits for the page that answers. */
export async function press(page, name, scope = page) {
  await Promise.all([page.waitForEvent("load"), scope.getByRole("button", { name, exact: true }).click()]);
}
