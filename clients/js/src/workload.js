// A pod or a CI job as an agent: it trades its platform's token for a short-lived key, which stays in memory.

import { readFile } from "node:fs/promises";

import { proxyOptions } from "#proxy";
import { loadIdentity, variable } from "./identity.js";
import { NotAHumanError, originOf } from "./issuer.js";
import { activate, upload } from "./registration.js";

/** @import { Identity, StoredKey } from "./identity.js" */

const RETRY_AFTER = 30_000;

/** @type {Map<string, Workload>} One for the process, so that all its agents share a key. */
const workloads = new Map();

/**
 * The stored identity. If the environment describes a workload, that takes the place of its issuers.
 * @returns {Identity}
 */
export function identityOfProcess() {
  const [file, agentId] = [variable("NOTAHUMAN_WORKLOAD_TOKEN_FILE"), variable("NOTAHUMAN_AGENT_ID")];
  const isOnGitHub = variable("ACTIONS_ID_TOKEN_REQUEST_URL") && variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN");
  if (!file && !(agentId && isOnGitHub)) {
    const stored = loadIdentity();
    if (!agentId || stored.directory_key || Object.keys(stored.issuers).length > 0) return stored;
    throw new NotAHumanError(
      "IDENTITY",
      "NOTAHUMAN_AGENT_ID is set, but there is no token; set NOTAHUMAN_WORKLOAD_TOKEN_FILE, or in GitHub Actions give " +
        "the job the permission `id-token: write`",
    );
  }
  const issuer = required("NOTAHUMAN_ISSUER", originOf);
  const id = required("NOTAHUMAN_AGENT_ID", parseAgentId);
  const workload = workloads.getOrInsertComputed(
    `${issuer} ${id} ${file}`,
    () => new Workload(issuer, id, file?.trim()),
  );
  return { version: 1, issuers: {}, directory_key: ownDirectoryKey(), workload };
}

function ownDirectoryKey() {
  try {
    return loadIdentity().directory_key;
  } catch (error) {
    // A container's user may have no config folder, or one that it cannot read.
    if (variable("NOTAHUMAN_IDENTITY_JSON") || variable("NOTAHUMAN_IDENTITY")) throw error;
  }
}

export class Workload {
  /** @type {{key: StoredKey, renewAt: number, expiresAt: number} | undefined} By this machine's clock. */
  #held;
  /** @type {Promise<StoredKey> | undefined} */
  #renewal;
  #tokenFile;

  /**
   * @param {string} issuer
   * @param {string} agentId
   * @param {string | undefined} tokenFile With none, GitHub Actions is asked.
   */
  constructor(issuer, agentId, tokenFile) {
    this.issuer = issuer;
    this.agentId = agentId;
    this.#tokenFile = tokenFile;
  }

  /** A key is replaced in the last sixth of its life. If that fails, it serves until it ends. */
  async key() {
    if (this.#held && Date.now() < this.#held.renewAt) return this.#held.key;
    return (this.#renewal ??= this.#renew().finally(() => (this.#renewal = undefined)));
  }

  /**
   * Drops `key` if the issuer has ended it early, as it does when a trust is replaced.
   * @param {StoredKey} key
   * @param {NotAHumanError} error
   */
  noteRefusal(key, { code }) {
    if (["KEY_REVOKED", "KEY_UNKNOWN"].includes(code) && this.#held?.key === key) this.#held = undefined;
  }

  async #renew() {
    try {
      const [token, began] = [await this.#token(), Date.now()];
      const { key, made } = await upload(this.issuer, token, { agent_id: this.agentId });
      await activate(made.challenge, key);
      // By the issuer's clock at both ends, which may differ from this one.
      const life = Date.parse(made.key.expires_at) - made.challenge.created_at * 1000;
      this.#held = { key, renewAt: began + (life * 5) / 6, expiresAt: began + life };
    } catch (error) {
      if (!this.#held || Date.now() >= this.#held.expiresAt) throw error;
      this.#held.renewAt = Math.min(this.#held.expiresAt, Date.now() + RETRY_AFTER);
    }
    return this.#held.key;
  }

  /** The file is read again each time, as the platform replaces it. */
  async #token() {
    const [token, source] = this.#tokenFile ? await fromFile(this.#tokenFile) : await fromGitHub(this.issuer);
    if (/^[\w=-]*(\.[\w=-]*){2}$/.test(token.trim())) return token;
    throw new NotAHumanError("IDENTITY", `${source} does not hold a JWT`);
  }
}

/** @param {string} path */
async function fromFile(path) {
  try {
    return [await readFile(path, "utf8"), path];
  } catch (cause) {
    throw new NotAHumanError("IDENTITY", `cannot read ${path}: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}

/** @param {string} audience */
async function fromGitHub(audience) {
  const url = new URL(String(variable("ACTIONS_ID_TOKEN_REQUEST_URL")));
  url.searchParams.append("audience", audience);
  const headers = { authorization: `Bearer ${variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")}` };
  const options = { ...(await proxyOptions()), headers, signal: AbortSignal.timeout(15_000) };
  const response = await fetch(url, { ...options, redirect: "manual" }).catch((cause) => {
    throw new NotAHumanError("SERVICE_UNAVAILABLE", `no answer from ${url.origin}`, { cause });
  });
  /** @type {any} */
  const answer = await response.json().catch(() => null);
  return [String(answer?.value), `GitHub Actions' answer (${response.status})`];
}

/** @param {string} text */
function parseAgentId(text) {
  const id = text.trim().toLowerCase();
  if (!/^agent_[\w-]+$/.test(id)) throw new TypeError("expected an id such as agent_nova_8f2a");
  return id;
}

/**
 * @param {string} name
 * @param {(text: string) => string} parse
 */
function required(name, parse) {
  const value = variable(name);
  if (!value) throw new NotAHumanError("IDENTITY", `a workload needs ${name}`);
  try {
    return parse(value);
  } catch (cause) {
    throw new NotAHumanError("IDENTITY", `${name} is not valid: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}
