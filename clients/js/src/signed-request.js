// Web Bot Auth: signing a request up front, a challenge, or a key directory.

import { isLoopback, originOf } from "./issuer.js";
import { base64url, importKey, publicJwk, sign } from "./proof.js";

/** A directory's signature begins this many seconds ago, for a verifier whose clock is behind. */
const SKEW = 60;
const DAY = 24 * 60 * 60;

const now = () => Math.floor(Date.now() / 1000);

/** @param {string} url */
const authorityOf = (url) => originOf(url).split("://")[1];

/** @param {Uint8Array<ArrayBuffer> | ArrayBuffer} bytes */
const sha256 = async (bytes) => new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));

/**
 * Over plain HTTP, anyone on the way could take the signature and use it first; and at an issuer's `/api/v1/verify` it
 * would count as a visit.
 * @param {URL} url
 */
export function maySignUpFront({ protocol, hostname, pathname }) {
  const path = pathname.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
  return (protocol === "https:" || isLoopback(hostname)) && !/^\/+api\/+v1\/+verify(\/|$)/i.test(path);
}

export class BotKey {
  #key;
  #jwk;

  /**
   * @param {Awaited<ReturnType<typeof importKey>>} key
   * @param {{kid: string}} jwk
   */
  constructor(key, jwk) {
    this.#key = key;
    this.#jwk = jwk;
  }

  /** @param {string} seed */
  static async import(seed) {
    const key = await importKey(seed);
    const jwk = await publicJwk(key);
    return new BotKey(key, { ...jwk, kid: base64url(await sha256(new TextEncoder().encode(JSON.stringify(jwk)))) });
  }

  /**
   * The headers to add to a request, so that it passes a gate once. A registered key needs no `directory`.
   * @param {{method: string, url: URL, body: ArrayBuffer | null}} request
   * @param {string} [directory]
   */
  async signRequest({ method, url, body }, directory) {
    // Cloudflare's library reads an absent `@query` as "", where the RFC has "?". The whole URI says the same to both.
    /** @type {Record<string, string>} */
    const query = /^[^#]*\?/.test(url.href)
      ? { "@query": url.search || "?" }
      : { "@target-uri": originOf(url.origin) + url.pathname };
    const headers = {
      ...(body?.byteLength && { "content-digest": `sha-256=:${(await sha256(body)).toBase64()}:` }),
      ...(directory && { "signature-agent": `"${directory}"` }),
    };
    const derived = { "@authority": authorityOf(url.origin), "@method": method, "@path": url.pathname, ...query };
    return this.#signHeaders(derived, headers, crypto.getRandomValues(new Uint8Array(64)).toBase64());
  }

  /**
   * The headers that answer `nonce`. `Signature-Agent` is a quoted string, as Cloudflare takes no other form.
   * @param {string} issuer
   * @param {string} directory
   * @param {string} nonce
   */
  signChallenge(issuer, directory, nonce) {
    return this.#signHeaders({ "@authority": authorityOf(issuer) }, { "signature-agent": `"${directory}"` }, nonce);
  }

  /**
   * The URL is configured and not read from a request, or anyone could get a signature that claims this key for a host
   * of their own.
   * @param {string} directory
   */
  async signDirectory(directory) {
    const [validity, tag] = [`created=${now() - SKEW};expires=${now() + DAY}`, "http-message-signatures-directory"];
    const signature = await this.#sign([['"@authority";req', authorityOf(directory)]], validity, `tag="${tag}"`);
    const headers = { "content-type": `application/${tag}+json`, "cache-control": "max-age=300", ...signature };
    return Response.json({ keys: [{ ...this.#jwk, use: "sig", alg: "EdDSA" }] }, { headers });
  }

  /**
   * @param {Record<string, string>} derived
   * @param {Record<string, string>} headers
   * @param {string} nonce
   * @returns {Promise<Record<string, string>>}
   */
  async #signHeaders(derived, headers, nonce) {
    const components = Object.entries({ ...derived, ...headers }).map(([name, value]) => [`"${name}"`, value]);
    const created = now();
    const validity = `created=${created};expires=${created + 60}`;
    return { ...headers, ...(await this.#sign(components, validity, `nonce="${nonce}";tag="web-bot-auth"`)) };
  }

  /**
   * @param {string[][]} components Each one's identifier and value.
   * @param {string} validity
   * @param {string} purpose
   */
  async #sign(components, validity, purpose) {
    const input = `(${components.map(([name]) => name).join(" ")});${validity};keyid="${this.#jwk.kid}";alg="ed25519";${purpose}`;
    const base = [...components, ['"@signature-params"', input]].map((line) => line.join(": ")).join("\n");
    return { "signature-input": `sig1=${input}`, signature: `sig1=:${(await sign(this.#key, base)).toBase64()}:` };
  }
}
