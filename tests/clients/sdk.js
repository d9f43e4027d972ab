// Runs one of the operations in sdks.py on the JavaScript SDK, and prints the outcome.
import { Agent, NotAHumanError, signatureBase, signProof, Site } from "notahuman";

const site = ({ site_key, allow_test, ...options }) =>
  new Site({ ...options, siteKey: site_key, allowTest: allow_test });

const operations = {
  register: async (issuer, token, replace, retire) =>
    (await Agent.register({ issuer, token, replace, retire })).whoami(),
  whoami: () => Agent.load().whoami(),
  async fetch(url, body, options) {
    const response = await Agent.load(undefined, options).fetch(url, body ? { method: "POST", body } : {});
    return [response.status, await response.text()];
  },
  async fetch_each(url, inits) {
    const [agent, statuses] = [Agent.load(), []];
    for (const init of inits) statuses.push((await agent.fetch(url, init)).status);
    return statuses;
  },
  async fetch_waiting(url, maxWait) {
    return (await Agent.load(undefined, { maxWait }).fetch(url, { method: "POST", body: "an order" })).status;
  },
  fetch_at_once: (url, length) =>
    Promise.all(Array.from({ length }, async () => (await Agent.load().fetch(url)).status)),
  async fetch_later(url, delays) {
    const [now, statuses] = [Date.now, []];
    for (const delay of delays) {
      Date.now = () => now() + delay * 1000;
      statuses.push((await Agent.load().fetch(url)).status);
    }
    return statuses;
  },
  async directory(directory) {
    const response = await (await Agent.initDirectory({ directory })).directoryResponse();
    return [Object.fromEntries(response.headers), await response.text()];
  },
  async guard(options, token) {
    const answer = await site(options).guard({ action: "checkout" })(token);
    return answer.verified ? null : [answer.status, answer.headers.get("retry-after")];
  },
  sign: signProof,
  base: signatureBase,
  prove: (challenge, origin, options) => Agent.load(undefined, options).prove(challenge, { origin }),
  verify: (options, token, expected) => site(options).verify(token, expected),
  issuers: (identities) => identities.map((identity) => new Agent(identity).whoami()[0].issuer),
};

const [name, ...values] = JSON.parse(process.argv[2]);
try {
  console.log(JSON.stringify(await operations[name](...values)));
} catch (error) {
  console.log(
    JSON.stringify({ code: error instanceof NotAHumanError ? error.code : "MISUSE", message: error.message }),
  );
}
