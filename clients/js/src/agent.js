// An agent's side.

import { setTimeout as sleep } from "node:timers/promises";

import { proxyOptions } from "#proxy";
import { changeIdentity, loadIdentity } from "./identity.js";
import { challengeIn, originOf } from "./issuer.js";
import { newKey } from "./proof.js";
import { parseDirectoryUrl } from "./published.js";
import { register } from "./registration.js";
import { maySignUpFront } from "./signed-request.js";
import { Signer } from "./signer.js";
import { identityOfProcess } from "./workload.js";

/** @import { Verified } from "./issuer.js" */
/** @import { Identity } from "./identity.js" */

/** For how many milliseconds an origin that took no signature is sent none. */
const UNSIGNED_FOR = 300_000;
const MAX_ORIGINS = 1000;

/**
 * @typedef {object} AgentOptions
 * @property {string} [issuer] Of several, the one whose key signs a request to an origin that is not known yet. A
 *   published agent also answers it although it is not at a public HTTPS address.
 * @property {string} [directory] Sign as the agent whose key directory is at this URL.
 * @property {number} [maxWait] After a 429 or 503 that says when to come back, `fetch` sends the request again, for up
 *   to this many seconds.
 */

export class Agent {
  /** @type {Map<string, {issuer: string, directory?: string, unsignedUntil: number}>} By each origin's last challenge. */
  #origins = new Map();
  #signer;
  #maxWait;

  /**
   * @param {Identity} identity
   * @param {AgentOptions} [options]
   */
  constructor(identity, { maxWait = 0, ...options } = {}) {
    this.#signer = new Signer(identity, options);
    this.#maxWait = maxWait;
  }

  /**
   * The identity that the `notahuman` program uses, which may be a workload's; or the one in `path`.
   * @param {string} [path]
   * @param {AgentOptions} [options]
   */
  static load(path, options) {
    return new Agent(path ? loadIdentity(path) : identityOfProcess(), options);
  }

  /**
   * Makes a key and registers it, or finishes a registration that was cut short. `replace` makes a new key although
   * there is one. `retire` does too, and revokes the old one once the new works.
   * @param {{issuer: string, token: string, label?: string, replace?: boolean, retire?: boolean, path?: string}} options
   */
  static async register({ issuer, ...options }) {
    return new Agent(await register(originOf(issuer), options));
  }

  /**
   * An agent with no account, known by the directory that you serve at `directory`. Its key is made and saved on first use.
   * @param {AgentOptions & {directory: string, path?: string}} options
   */
  static async initDirectory({ path, ...options }) {
    parseDirectoryUrl(options.directory);
    let identity = loadIdentity(path);
    if (!identity.directory_key) {
      const { private_key } = await newKey();
      identity = await changeIdentity(path, (identity) => void (identity.directory_key ??= private_key));
    }
    return new Agent(identity, options);
  }

  /** Who this is at each issuer. */
  whoami() {
    return this.#signer.whoami();
  }

  /** The signed answer to a request for the agent's own directory. It is good for a day, so make one for each request. */
  directoryResponse() {
    return this.#signer.signDirectory();
  }

  /**
   * Answers a challenge.
   * @param {string} challenge Its URL or id.
   * @param {{origin: string}} expected The site that you know you are on. Never take it from the page's text.
   * @returns {Promise<Verified & {token: string}>}
   */
  async prove(challenge, expected) {
    return (await this.#signer.prove(challenge, originOf(expected?.origin))).answer;
  }

  /**
   * Like `fetch`, but it signs the request, and answers a gate's 401 for the URL's own origin. Redirects are returned and
   * not followed, so a proof goes nowhere else. It is bound, so it can be handed to a library that takes a `fetch`.
   * @type {(input: string | URL | Request, init?: RequestInit) => Promise<Response>}
   */
  fetch = async (input, init) => {
    const request = new Request(input, { ...(await proxyOptions()), ...init, redirect: "manual" });
    const body = request.body && (await request.arrayBuffer());
    const deadline = performance.now() + this.#maxWait * 1000;
    for (;;) {
      const outcome = await this.#attempt(request, body).catch((/** @type {unknown} */ error) => ({ error }));
      const wait = 1000 * Math.max(askedWait(outcome), 1);
      if (!(performance.now() + wait <= deadline)) {
        if ("error" in outcome) throw outcome.error;
        return outcome;
      }
      if ("body" in outcome) await outcome.body?.cancel();
      await sleep(wait, null, { signal: request.signal });
    }
  };

  /**
   * @param {Request} request
   * @param {ArrayBuffer | null} body
   */
  async #attempt(request, body) {
    /** @param {Record<string, string>} [proof] */
    const send = (proof) => {
      const headers = new Headers(request.headers);
      for (const [name, value] of Object.entries(proof ?? {})) headers.set(name, value);
      return fetch(request, { body, headers });
    };
    const [{ method, headers }, url] = [request, new URL(request.url)];
    const known = this.#origins.get(url.origin);
    const isSigned = headers.has("signature") || headers.has("signature-input");
    const isWanted = !isSigned && Date.now() >= (known?.unsignedUntil ?? 0) && maySignUpFront(url);
    const signature = isWanted ? await this.#signer.signRequest({ method, url, body }, known ?? {}) : undefined;
    const response = await send(signature);
    const challenge = challengeIn(response.headers.get("www-authenticate"));
    if (response.status !== 401 || !challenge) return response;
    await response.body?.cancel();
    const { answer, directory } = await this.#signer.prove(challenge, originOf(request.url));

    const takesNone = signature && !response.headers.has("accept-signature");
    const unsignedUntil = takesNone ? Date.now() + UNSIGNED_FOR : (known?.unsignedUntil ?? 0);
    if (this.#origins.size >= MAX_ORIGINS) this.#origins.clear();
    if (URL.canParse(challenge))
      this.#origins.set(url.origin, { issuer: originOf(challenge), directory, unsignedUntil });
    return send({ "notahuman-token": answer.token });
  }
}

/**
 * The seconds for which the site, or its issuer, has asked to be left alone; or NaN.
 * @param {Response | {error: any}} outcome
 */
function askedWait(outcome) {
  if (!("error" in outcome)) {
    return [429, 503].includes(outcome.status) ? Number(outcome.headers.get("retry-after") ?? NaN) : NaN;
  }
  if (outcome.error?.code === "RATE_LIMITED") return outcome.error.details?.retry_after ?? 60;
  if (outcome.error?.code === "SIGNATURE_AGENT_UNAVAILABLE") return outcome.error.details?.retry_after ?? NaN;
  return outcome.error?.code === "SERVICE_UNAVAILABLE" ? 1 : NaN;
}
