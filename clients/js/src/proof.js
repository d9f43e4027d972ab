// The signature base, and Ed25519 by WebCrypto.

/** @import { Challenge } from "./issuer.js" */
/** @import { StoredKey } from "./identity.js" */

/** What comes before the seed in a PKCS #8 Ed25519 key (RFC 8410). */
const PKCS8_PREFIX = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

/**
 * @param {Challenge} challenge
 * @param {string} agentId
 * @param {string} keyId
 * @param {number} created Unix seconds.
 */
export function signatureBase(challenge, agentId, keyId, created) {
  const { issuer, challenge_id, nonce, purpose, origin, site_key, action, intent } = challenge;
  const fields = {
    issuer,
    challenge: challenge_id,
    nonce,
    purpose,
    origin,
    "site-key": site_key,
    action,
    intent,
    agent: agentId,
  };
  const lines = Object.entries(fields).map(([name, value]) => `"${name}": ${value ?? ""}\n`);
  const names = Object.keys(fields).map((name) => `"${name}"`);
  const parameters = `created=${created};keyid="${keyId}";alg="ed25519";tag="notahuman-v1"`;
  return `${lines.join("")}"@signature-params": (${names.join(" ")});${parameters}`;
}

/**
 * The body for `POST /verify`. It signs whatever it is given; `Agent.prove` is what checks a challenge first.
 * @param {Challenge} challenge
 * @param {Pick<StoredKey, "agent_id" | "key_id" | "private_key">} key
 * @param {number} [created] Unix seconds.
 */
export async function signProof(challenge, { agent_id, key_id, private_key }, created = Math.floor(Date.now() / 1000)) {
  const base = signatureBase(challenge, agent_id, key_id, created);
  const signature = base64url(await sign(await importKey(private_key), base));
  return { challenge_id: challenge.challenge_id, agent_id, key_id, created, signature };
}

/** @param {string} seed In either base64. */
export function importKey(seed) {
  const bytes = Uint8Array.fromBase64(seed.replaceAll("-", "+").replaceAll("_", "/"));
  return crypto.subtle.importKey("pkcs8", Uint8Array.of(...PKCS8_PREFIX, ...bytes), "Ed25519", true, ["sign"]);
}

/**
 * @param {Awaited<ReturnType<typeof importKey>>} key
 * @param {string} text
 */
export async function sign(key, text) {
  return new Uint8Array(await crypto.subtle.sign("Ed25519", key, new TextEncoder().encode(text)));
}

/**
 * Its members are in the order that a thumbprint needs.
 * @param {Awaited<ReturnType<typeof importKey>>} key
 */
export async function publicJwk(key) {
  return { crv: "Ed25519", kty: "OKP", x: (await crypto.subtle.exportKey("jwk", key)).x };
}

/** @param {Uint8Array} bytes */
export const base64url = (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true });

/** Both halves of a new key, in base64url. */
export async function newKey() {
  const pair = /** @type {CryptoKeyPair} */ (await crypto.subtle.generateKey("Ed25519", true, ["sign", "verify"]));
  const { d, x } = await crypto.subtle.exportKey("jwk", pair.privateKey);
  return { private_key: String(d), public_key: String(x) };
}
