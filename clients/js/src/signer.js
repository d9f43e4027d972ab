// Who an agent is at each issuer, and answering a challenge. Anyone can make a challenge for any site and show it to an
// agent, so this builds the base itself, refuses a challenge for any origin but the one that it is on, and shows an
// issuer that its user did not set up only a published identity.

import { readChallenge, unsafe } from "./challenge.js";
import { call, NotAHumanError, originOf } from "./issuer.js";
import { signProof } from "./proof.js";
import { directoryUrl, isPublicHttps, parseDirectoryUrl, publishes } from "./published.js";
import { BotKey } from "./signed-request.js";

/** @import { Identity, StoredKey } from "./identity.js" */
/** @import { Verified } from "./issuer.js" */

export class Signer {
  /** @type {Map<string, StoredKey>} By issuer. */
  #keys = new Map();
  /** @type {WeakMap<object, Promise<BotKey>>} */
  #imported = new WeakMap();
  /** @type {{private_key: string} | undefined} */
  #ownKey;
  #workload;
  #published;
  #namedIssuer;
  #directory;

  /**
   * @param {Identity} identity
   * @param {{issuer?: string, directory?: string}} options
   */
  constructor({ issuers, directory_key, directory_urls = [], workload }, { issuer, directory }) {
    for (const [issuer, { keys }] of Object.entries(issuers)) {
      // The issuer may well have activated a key whose answer never came.
      const key = keys.findLast((key) => key.state === "active") ?? keys.findLast((key) => key.state === "unconfirmed");
      if (key) this.#keys.set(originOf(issuer), key);
    }
    this.#ownKey = directory_key ? { private_key: directory_key } : undefined;
    this.#workload = workload;
    this.#published = directory_urls;
    this.#namedIssuer = issuer ? originOf(issuer) : undefined;
    this.#directory = directory ? parseDirectoryUrl(directory) : undefined;
    if (this.#directory) this.#keyIn(this.#directory);
  }

  whoami() {
    if (this.#workload) {
      const { issuer, agentId: agent_id } = this.#workload;
      return [{ issuer, agent_id, key_id: null, state: "workload", directory_url: null }];
    }
    return Array.from(this.#keys, ([issuer, { agent_id, key_id, state }]) => {
      return { issuer, agent_id, key_id, state, directory_url: this.#publishedAt(issuer) ?? null };
    });
  }

  /**
   * Also gives the directory that the agent was known by, if any.
   * @param {string} challenge
   * @param {string} origin
   * @returns {Promise<{answer: Verified & {token: string}, directory?: string}>}
   */
  async prove(challenge, origin) {
    const [, link, id] =
      /^(https?:\/\/[^?#]+\/)?(ch_[a-z2-7]{26})\/?([?#].*)?$/.exec(challenge.trim().toLowerCase()) ?? [];
    if (!id) throw unsafe("that is neither a challenge's id (ch_…) nor its URL");
    const issuer = link ? originOf(link) : this.#usualIssuer();
    if (!issuer && (this.#keys.size > 1 || this.#directory)) {
      throw unsafe("an id does not say which issuer it is from; pass its URL");
    }
    if (!issuer) throw new NotAHumanError("IDENTITY", "this identity is not registered at any issuer");
    const read = async () => {
      const terms = await readChallenge(issuer, id);
      if (terms.purpose !== "verification") throw unsafe("this is a registration challenge");
      if (terms.origin !== origin) throw unsafe(`the challenge is for ${terms.origin}, and not for ${origin}`);
      return terms;
    };

    const key = await this.#keyAt(issuer);
    if (key && !this.#directory) {
      const answer = await call(issuer, "/verify", await signProof(await read(), key)).catch((error) => {
        this.#workload?.noteRefusal(key, error);
        throw error;
      });
      return { answer };
    }
    const directory = this.#directory ?? (await this.#findPublished(issuer));
    // Otherwise a link could send the agent to any service on its own network.
    if (!key && issuer !== this.#namedIssuer && !(await isPublicHttps(issuer))) {
      throw unsafe(
        `${issuer} is not one of your issuers, nor at a public HTTPS address; if you trust it, name it as \`issuer\``,
      );
    }
    const { nonce } = await read();
    if (!/^[\w+/=-]+$/.test(nonce)) throw unsafe("the challenge's nonce cannot be put in a header");
    const headers = await (await this.#import(this.#keyIn(directory))).signChallenge(issuer, directory, nonce);
    return { answer: await call(issuer, "/verify", { challenge_id: id }, headers), directory };
  }

  /**
   * The headers that sign a request up front, if there is a key for that origin.
   * @param {{method: string, url: URL, body: ArrayBuffer | null}} request
   * @param {{issuer?: string, directory?: string}} known What answered the origin's last challenge.
   */
  async signRequest(request, known) {
    const issuer = known.issuer ?? this.#usualIssuer();
    const registered = issuer && !this.#directory ? await this.#keyAt(issuer) : undefined;
    if (issuer && registered) return (await this.#import(registered)).signRequest(request, this.#publishedAt(issuer));
    const published = issuer && (known.directory ?? this.#published.find((url) => this.#registeredKeyIn(url)));
    const directory = this.#directory ?? published;
    return directory ? (await this.#import(this.#keyIn(directory))).signRequest(request, directory) : undefined;
  }

  async signDirectory() {
    if (!this.#directory || !this.#ownKey || this.#registeredKeyIn(this.#directory)) {
      throw new TypeError("pass `directory`, the URL at which you serve the agent's own directory");
    }
    return (await this.#import(this.#ownKey)).signDirectory(this.#directory);
  }

  /** Of several issuers' keys, one that an origin cannot check would only tell it who the agent is elsewhere. */
  #usualIssuer() {
    const [first, second] = this.#keys.keys();
    return this.#namedIssuer ?? this.#workload?.issuer ?? (second ? undefined : first);
  }

  /** @param {string} issuer */
  async #keyAt(issuer) {
    return this.#workload?.issuer === issuer ? this.#workload.key() : this.#keys.get(issuer);
  }

  /** @param {string} issuer */
  #publishedAt(issuer) {
    const key = this.#keys.get(issuer);
    return this.#published.find((url) => key && url === directoryUrl(issuer, key));
  }

  /** @param {string} directory */
  #registeredKeyIn(directory) {
    return this.#keys.entries().find(([issuer, key]) => directoryUrl(issuer, key) === directory)?.[1];
  }

  /** @param {string} directory */
  #keyIn(directory) {
    const key = this.#registeredKeyIn(directory) ?? this.#ownKey;
    if (!key) throw new NotAHumanError("IDENTITY", "there is no directory key yet; call `Agent.initDirectory`");
    return key;
  }

  /** @param {{private_key: string}} key */
  #import(key) {
    return this.#imported.getOrInsertComputed(key, () => BotKey.import(key.private_key));
  }

  /**
   * The agent's own issuers are asked, as its owner may publish or withdraw it at any time. For one that does not
   * answer, the identity's word stands.
   * @param {string} elsewhere
   */
  async #findPublished(elsewhere) {
    const advice = this.#workload
      ? "a workload's key works only at its own issuer"
      : "have its owner publish it, or register there";
    /** @type {unknown} */
    let failure = new NotAHumanError("IDENTITY", `this identity is not registered at ${elsewhere}; ${advice}`);
    for (const [issuer, key] of this.#keys) {
      const url = directoryUrl(issuer, key);
      const isPublished = await publishes(url, key).catch((error) => {
        failure = error;
        return this.#published.includes(url);
      });
      if (isPublished) return url;
    }
    throw failure;
  }
}
