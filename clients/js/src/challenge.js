// Reading a challenge, and the checks that come before any signature.

import { call, NotAHumanError } from "./issuer.js";

/** @import { Challenge } from "./issuer.js" */

/** @param {string} why */
export const unsafe = (why) => new NotAHumanError("UNSAFE", `refusing to sign: ${why}`);

/**
 * @param {string} issuer
 * @param {string} id
 */
export async function readChallenge(issuer, id) {
  return checked(await call(issuer, `/challenges/${id}`), issuer, id);
}

/**
 * @param {any} challenge
 * @param {string} issuer
 * @param {string} id
 * @returns {Challenge}
 */
export function checked(challenge, issuer, id) {
  // Otherwise one issuer could pass on another's challenge, and use the signature there.
  if (challenge.issuer !== issuer || challenge.challenge_id !== id) {
    throw unsafe(`${issuer} answered with another issuer's challenge; use the issuer's public URL`);
  }
  if (/\p{Cc}/u.test(["nonce", "origin", "site_key", "action", "intent"].map((name) => challenge[name]).join(""))) {
    throw unsafe("the challenge has control characters, which could forge lines of the base");
  }
  return challenge;
}
