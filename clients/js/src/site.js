// A site's side. It needs only `fetch` and WebCrypto.

import { call, NotAHumanError, originOf } from "./issuer.js";

export { NotAHumanError };

/** @import { Challenge, Verified } from "./issuer.js" */

/** Milliseconds to wait before each retry. */
const RETRY_DELAYS = [200, 1000];

/** @type {Record<string, [status: number, retryAfter: string] | undefined>} */
const TROUBLE = { RATE_LIMITED: [429, "60"], SERVICE_UNAVAILABLE: [503, "1"] };

export class Site {
  #issuer;
  #credentials;
  #origin;
  #allowTest;

  /**
   * @param {object} options
   * @param {string} options.issuer
   * @param {string} [options.siteKey] This or `secret` is needed.
   * @param {string} [options.secret] It lifts the issuer's per-network limits.
   * @param {string} [options.origin] The site's public origin. If given, tokens must be for it.
   * @param {boolean} [options.allowTest] Accept test tokens, which anyone can make. Never in production.
   */
  constructor({ issuer, siteKey, secret, origin, allowTest }) {
    this.#credentials = { site_key: siteKey?.trim() || undefined, secret: secret?.trim() || undefined };
    if (!this.#credentials.site_key && !this.#credentials.secret) {
      throw new TypeError("pass `siteKey` or `secret`, or any site's token would do");
    }
    this.#issuer = originOf(issuer);
    this.#origin = origin === undefined ? undefined : originOf(origin);
    this.#allowTest = allowTest === true;
  }

  /**
   * Spends a token, and says whose it was. Anything short of the issuer's yes throws.
   * @param {unknown} token
   * @param {{action: string, consume?: boolean, idempotencyKey?: string}} expected
   * @returns {Promise<Verified>}
   */
  async verify(token, expected) {
    const { action, consume, idempotencyKey = crypto.randomUUID() } = expected ?? {};
    checkAction(action);
    if (typeof token !== "string" || !/^[\w.-]{20,8192}$/.test(token.trim())) {
      throw new NotAHumanError("TOKEN_INVALID", "The token is missing or malformed.");
    }
    const answer = await this.#ask({
      ...this.#credentials,
      token: token.trim(),
      action,
      origin: this.#origin,
      consume: consume !== false,
      allow_test: this.#allowTest,
      idempotency_key: idempotencyKey,
    });
    if (answer.verified !== true) throw new NotAHumanError("SERVICE_UNAVAILABLE", `${this.#issuer} gave no verdict`);
    // The issuer takes a site's test secret for consent, but that secret is no secret and may be deployed by mistake.
    if (answer.mode !== "live" && !this.#allowTest) {
      throw new NotAHumanError("TOKEN_TEST_MODE", "This is a test token. Outside production, pass `allowTest`.");
    }
    return answer;
  }

  /**
   * Makes a guard for one action. Given a token, or none, the guard gives either who is calling or the `Response` to
   * send: the gate's 401 with a new challenge, 429 or 503. It throws if the site is set up wrongly.
   * @param {{action: string}} expected
   * @returns {(token: unknown) => Promise<Verified | Response>}
   */
  guard(expected) {
    const [action, origin] = [expected?.action, this.#origin];
    checkAction(action);
    if (!this.#credentials.site_key || !origin)
      throw new TypeError("to make challenges, a Site needs `siteKey` and `origin`");

    /** @param {NotAHumanError} refusal */
    const challenge = async (refusal) => {
      if (!refusal.code?.startsWith("TOKEN_")) throw refusal;
      /** @type {Challenge} */
      const made = await call(this.#issuer, "/challenges", { ...this.#credentials, action }, { origin });
      const headers = { "www-authenticate": `NotAHuman challenge="${made.challenge_url}"` };
      return respond(401, { ...made, error: describe(refusal) }, headers);
    };
    return (token) => this.verify(token, { action }).catch(challenge).catch(answerTrouble);
  }

  /**
   * The idempotency key in `body` makes it safe to ask again when the outcome is unknown.
   * @param {object} body
   */
  async #ask(body) {
    for (const delay of RETRY_DELAYS) {
      try {
        return await call(this.#issuer, "/tokens/verify", body);
      } catch (error) {
        if (/** @type {NotAHumanError} */ (error).code !== "SERVICE_UNAVAILABLE") throw error;
        await new Promise((resolve) => setTimeout(resolve, delay));
      }
    }
    return call(this.#issuer, "/tokens/verify", body);
  }
}

/** @param {unknown} action */
function checkAction(action) {
  if (typeof action !== "string" || !action.trim()) throw new TypeError("pass the `action` that the token must be for");
}

/** @param {NotAHumanError} error */
function describe({ code, message }) {
  return { code, message: message.slice(`${code}: `.length) };
}

/** @param {NotAHumanError} error */
function answerTrouble(error) {
  const trouble = TROUBLE[error.code];
  if (!trouble) throw error;
  return respond(trouble[0], { error: describe(error) }, { "retry-after": trouble[1] });
}

/**
 * @param {number} status
 * @param {object} body
 * @param {Record<string, string>} headers
 */
function respond(status, body, headers) {
  return Response.json(body, { status, headers: { ...headers, "cache-control": "no-store" } });
}
