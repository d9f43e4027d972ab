// Asking the gate about a request, as a proxy does.

import { proxyOptions } from "#proxy";
import { challengeIn, NotAHumanError } from "./issuer.js";

/** @import { Verified } from "./issuer.js" */

/**
 * The head of a request to the application.
 * @typedef {object} Head
 * @property {string} method
 * @property {string} target The path and the query, as they were sent.
 * @property {Headers} headers
 */

/** What the gate reads of a request. It is also shown the headers that a signature covers. */
const ASKED =
  /^(accept|origin|sec-fetch-dest|access-control-request-method|signature(-input|-agent)?|notahuman-(token|pass|want))$/;
/** What a client must not choose, even by covering it. */
const OURS =
  /^(host|connection|keep-alive|upgrade|expect|te|transfer-encoding|content-length|accept-encoding|forwarded|x-(agent|forwarded|original)-.*|notahuman-secret)$/;
const RELAYED = /^(www-authenticate|accept-signature|retry-after|ratelimit(-policy)?|set-cookie|content-type)$/;

/**
 * Gives the verdict, `null` for a request that passes with no identity, or the refusal to send.
 * @param {string} url The gate's, with its parameters.
 * @param {Head} head
 * @param {{secret?: string, timeout: number}} options
 * @returns {Promise<Verified | Response | null>}
 */
export async function askGate(url, { method, target, headers }, { secret, timeout }) {
  const asked = shownToGate(headers);
  asked.set("x-original-method", method);
  asked.set("x-original-uri", target);
  if (secret) asked.set("notahuman-secret", secret);
  /** @param {unknown} [cause] */
  const silence = (cause) =>
    new NotAHumanError("SERVICE_UNAVAILABLE", `no answer from a notahuman issuer at ${new URL(url).origin}`, { cause });
  const ask = async () => {
    const options = { ...(await proxyOptions()), headers: asked, signal: AbortSignal.timeout(timeout) };
    const response = await fetch(url, { ...options, redirect: "manual" });
    return { response, text: await response.text() };
  };
  const { response, text } = await ask().catch((cause) => Promise.reject(silence(cause)));
  const answer = await Promise.try(JSON.parse, text).catch(() => null);
  const relayed = Object.fromEntries([...response.headers].filter(([name]) => RELAYED.test(name)));

  if (response.ok && answer?.verified === false) return null;
  if (response.ok && answer?.verified === true) {
    const quota = Object.entries(relayed).filter(([name]) => name.startsWith("ratelimit"));
    return quota.length > 0 ? { ...answer, headers: Object.fromEntries(quota) } : answer;
  }
  const { status } = response;
  const isPage = relayed["content-type"]?.startsWith("text/html");
  const isForClient =
    (status === 401 && challengeIn(relayed["www-authenticate"])) ||
    (status === 403 && (isPage || answer?.error?.code === "AGENT_NOT_ALLOWED")) ||
    status === 429;
  if (isForClient) {
    const usual = { "cache-control": "no-store", ...(status === 429 && { "retry-after": "60" }) };
    return new Response(text, { status, headers: { ...usual, ...relayed } });
  }
  if (status >= 500 || !answer?.error?.code) throw silence();
  throw new NotAHumanError(answer.error.code, answer.error.message, { details: answer.error.details });
}

/**
 * The application's own cookies and credentials stay with it.
 * @param {Headers} headers
 */
function shownToGate(headers) {
  const [shown, covered] = [new Headers(), headers.get("signature-input") ?? ""];
  for (const [name, value] of headers) {
    if (ASKED.test(name) || (covered.includes(`"${name}"`) && !OURS.test(name))) shown.set(name, value);
    else if (name === "authorization" && /^bearer +nhp_/i.test(value)) shown.set(name, value);
    else if (name === "cookie") shown.set(name, value.match(/(__Host-)?notahuman_pass_[^;]*/g)?.join("; ") ?? "");
  }
  return shown;
}

/**
 * @param {unknown} token
 * @returns {token is string}
 */
export function isToken(token) {
  return typeof token === "string" && /^[\w.-]{20,8192}$/.test(token.trim());
}

/**
 * Adds a token that came in a form, unless the request has one in its header.
 * @param {Headers} headers
 * @param {unknown} token
 */
export function withToken(headers, token) {
  if (isToken(token) && !headers.has("notahuman-token")) headers.set("notahuman-token", token.trim());
  return headers;
}
