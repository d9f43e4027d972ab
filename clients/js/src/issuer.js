// What agents and sites share: origins, errors, and calls to an issuer.

import { proxyOptions } from "#proxy";

/**
 * @typedef {object} Challenge
 * @property {string} challenge_id
 * @property {"PENDING" | "VERIFIED" | "REJECTED" | "EXPIRED"} status
 * @property {"verification" | "registration"} purpose
 * @property {string} issuer
 * @property {string | null} site_key
 * @property {string} origin
 * @property {string} action
 * @property {string | null} intent
 * @property {string} nonce
 * @property {string} challenge_url
 */

/**
 * @typedef {object} Verified
 * @property {true} verified
 * @property {"live" | "test"} mode
 * @property {{id: string, name: string, domain: string | null}} agent Grant rights to the `id`, or to the `domain`,
 *   which is proven. Anyone can pick any name.
 * @property {{method: string, verified_at: string, challenge_id: string, origin: string, action: string,
 *   intent: string | null}} verification
 * @property {string} expires_at
 * @property {Record<string, string>} [headers] From a guard, under a quota: the `RateLimit` headers for your answer.
 */

/** A refusal. `code` is the issuer's, or `UNSAFE`, `IDENTITY` or `SERVICE_UNAVAILABLE` from this package. */
export class NotAHumanError extends Error {
  name = "NotAHumanError";

  /**
   * @param {string} code
   * @param {string} message
   * @param {{details?: unknown, cause?: unknown}} [more]
   */
  constructor(code, message, { details, ...options } = {}) {
    super(`${code}: ${message}`, options);
    this.code = code;
    this.details = details;
  }
}

/** @param {string} hostname */
export const isLoopback = (hostname) => /^((.+\.)?localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);

/**
 * The challenge's URL in a `WWW-Authenticate` value, which may offer other schemes too.
 * @param {string | null | undefined} offer
 */
export const challengeIn = (offer) => /notahuman challenge="([^"]*)"/i.exec(offer ?? "")?.[1];

/**
 * The origin of a URL, or of an origin as people type it. Without a scheme it is https, or http on this machine.
 * @param {string} text
 */
export function originOf(text) {
  const invalid = () => new TypeError("expected an origin such as https://example.com");
  if (typeof text !== "string") throw invalid();
  const typed = text.trim();
  const hasScheme = /^[^/?#]*:\/\//.test(typed);
  let url = URL.parse(hasScheme ? typed : `https://${typed}`);
  if (!url) throw invalid();
  if (!hasScheme && isLoopback(url.hostname)) url = new URL(`http://${typed}`);
  const host = url.hostname.replace(/\.$/, "");
  if (!/^https?:$/.test(url.protocol) || url.username || url.password) throw invalid();
  if (!/^([\w-]+(\.[\w-]+)*|\[.+\])$/.test(host)) throw invalid();
  return `${url.protocol}//${host}${url.port && `:${url.port}`}`;
}

/**
 * A GET, or with a body a POST.
 * @param {string} issuer
 * @param {string} path Under `/api/v1`.
 * @param {object} [body]
 * @param {Record<string, string>} [headers]
 */
export function call(issuer, path, body, headers = {}) {
  return ask(`${issuer}/api/v1${path}`, {
    ...(body && { method: "POST", body: JSON.stringify(body) }),
    headers: { "content-type": "application/json", ...headers },
  });
}

/**
 * Whatever is not a clear answer from an issuer is `SERVICE_UNAVAILABLE`.
 * @param {string} url
 * @param {RequestInit} init
 * @param {{notFound?: object}} [options] What to give for a 404, which is otherwise a refusal.
 * @returns {Promise<any>}
 */
export async function ask(url, init, { notFound } = {}) {
  const issuer = new URL(url).origin;
  /** @type {Response} */
  let response;
  /** @type {any} */
  let answer;
  try {
    const signal = AbortSignal.timeout(5000);
    response = await fetch(url, { ...(await proxyOptions()), ...init, redirect: "manual", signal });
    const text = await response.text();
    if (notFound && response.status === 404) return notFound;
    answer = JSON.parse(text);
  } catch (cause) {
    throw new NotAHumanError("SERVICE_UNAVAILABLE", `no answer from a notahuman issuer at ${issuer}`, { cause });
  }
  if (response.ok && answer) return answer;
  const {
    code = "SERVICE_UNAVAILABLE",
    message = `${issuer} answered ${response.status}`,
    details,
  } = answer?.error ?? {};
  throw new NotAHumanError(code, message, { details });
}
