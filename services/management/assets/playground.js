// The playground's agent and back end. Everything but its registration token comes from the public API.

/** @param {string} selector */
const element = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const { issuer, secret, label } = element("#playground").dataset;
const widget = element(".notahuman");
const checkout = /** @type {HTMLFormElement} */ (element("#checkout"));

/** @typedef {{privateKey: CryptoKey, agent_id: string, key_id: string}} Identity */
/** @type {Identity | undefined} */
let identity;

/** @param {string} step @param {string | object} detail */
function show(step, detail) {
  const textContent = typeof detail == "string" ? detail : JSON.stringify(detail, null, 2);
  Object.assign(element(`#${step} pre`), { hidden: false, textContent });
  element(`#${step}`).className = "done";
}

/** @param {string[]} steps */
function clear(...steps) {
  for (const step of steps) {
    element(`#${step} pre`).hidden = true;
    element(`#${step}`).className = "";
  }
}

/** @param {string} path @param {RequestInit} [request] */
async function ask(path, request) {
  const response = await fetch(path, request);
  const answer = await response.json().catch(() => {
    throw new Error(`The server's answer (${response.status}) was not JSON. Load this page again.`);
  });
  if (answer.error) throw new Error(`${answer.error.code}: ${answer.error.message}`);
  return answer;
}

/** @param {string} path @param {object} body @param {Record<string, string>} [headers] */
const post = (path, body, headers) =>
  ask(`/api/v1${path}`, { method: "POST", headers: { "content-type": "application/json", ...headers }, body: JSON.stringify(body) });

/** @param {ArrayBuffer} bytes */
const base64 = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes)));

/** @param {Record<string, string | null>} challenge @param {Identity} signer */
async function sign(challenge, { privateKey, agent_id, key_id }) {
  const { challenge_id, nonce, purpose, origin, site_key, action, intent } = challenge;
  // The issuer's time, so that a wrong clock here does not spoil the demonstration.
  const created = Number(challenge.created_at);
  const covered = { issuer, challenge: challenge_id, nonce, purpose, origin, "site-key": site_key, action, intent, agent: agent_id };
  const names = Object.keys(covered).map((name) => `"${name}"`);
  const base = [
    ...Object.entries(covered).map(([name, value]) => `"${name}": ${value ?? ""}`),
    `"@signature-params": (${names.join(" ")});created=${created};keyid="${key_id}";alg="ed25519";tag="notahuman-v1"`,
  ].join("\n");
  const signature = base64(await crypto.subtle.sign("Ed25519", privateKey, new TextEncoder().encode(base)));
  return { base, proof: { challenge_id, agent_id, key_id, created, signature } };
}

/** @returns {Promise<Identity>} */
async function register() {
  if (!isSecureContext) throw new Error("Browsers make keys only on HTTPS or localhost.");
  const { privateKey, publicKey } = /** @type {CryptoKeyPair} */ (await crypto.subtle.generateKey("Ed25519", false, ["sign", "verify"]));
  const public_key = base64(await crypto.subtle.exportKey("raw", publicKey));
  show("make", public_key);
  const { registration_token } = await ask("/playground", { method: "POST", body: new URLSearchParams({ do: "invite" }) });
  const { agent, key, challenge } = await post("/registration/keys", { public_key, label }, { authorization: `Bearer ${registration_token}` });
  const made = { privateKey, agent_id: agent.id, key_id: key.id };
  await post("/verify", (await sign(challenge, made)).proof);
  show("register", `POST /api/v1/registration/keys\nPOST /api/v1/verify\n${key.id} of ${agent.id} is active`);
  return made;
}

async function prove() {
  identity ??= await register();
  const url = widget.dataset.challengeUrl;
  if (!url) throw new Error("The widget has no open challenge. If it is verified, place the order.");
  clear("read", "sign", "prove", "spend", "replay");
  const challenge = await ask(new URL(url).pathname);
  if (challenge.issuer != issuer || challenge.origin != location.origin || challenge.purpose != "verification") {
    throw new Error("The challenge is not for this page, so the agent refuses to sign it.");
  }
  show("read", `GET ${url}`);
  const { base, proof } = await sign(challenge, identity);
  show("sign", base);
  const { token } = await post("/verify", proof);
  show("prove", `POST /api/v1/verify\n${token.slice(0, 40)}…`);
  return "The agent is verified. Now place the order.";
}

async function order() {
  const token = new FormData(checkout).get("notahuman-response");
  if (!token) throw new Error("The form has no token yet. Run the agent first.");
  const spend = () => post("/tokens/verify", { token, secret, action: "checkout", consume: true });
  const { agent, consumed } = await spend();
  show("spend", { agent, consumed });
  show("replay", await spend().catch((refusal) => refusal.message));
  return `The order is placed by ${agent.id}.`;
}

let isBusy = false;
/** @param {() => Promise<string>} part */
async function play(part) {
  if (isBusy) return;
  isBusy = true;
  const [textContent, tone] = await part().then((words) => [words, "good"], (error) => [error.message, "bad"]);
  Object.assign(element("#outcome"), { textContent, className: `notice ${tone}` });
  isBusy = false;
}

function showCommand() {
  const url = widget.dataset.challengeUrl;
  element("#command").textContent = url ? `notahuman prove ${url} --origin ${location.origin}` : "Waiting for a challenge…";
}

element("#run").addEventListener("click", () => play(prove));
checkout.addEventListener("submit", (event) => {
  event.preventDefault();
  play(order);
});
new MutationObserver(showCommand).observe(widget, { attributeFilter: ["data-challenge-url"] });
showCommand();
