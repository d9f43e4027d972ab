// Registering a new key. It is on disk before it can become active, and an older one stays in use until it has.

import { checked, readChallenge, unsafe } from "./challenge.js";
import { changeIdentity } from "./identity.js";
import { call, NotAHumanError } from "./issuer.js";
import { newKey, signProof } from "./proof.js";
import { directoryUrl } from "./published.js";

/** @import { Challenge } from "./issuer.js" */
/** @import { StoredKey } from "./identity.js" */

/**
 * Gives the identity as it is afterwards.
 * @param {string} issuer
 * @param {{token: string, label?: string, replace?: boolean, retire?: boolean, path?: string}} options
 */
export async function register(issuer, { token, label, replace, retire, path }) {
  // Finding out now that the file cannot be written costs no token.
  const before = (await changeIdentity(path, () => {})).issuers[issuer]?.keys ?? [];
  const active = before.findLast((key) => key.state === "active");
  if (active && !replace && !retire) {
    throw new NotAHumanError("IDENTITY", `already registered at ${issuer}; pass \`replace\` to use a new key`);
  }
  const uploadAndSave = async () => {
    const { key, made } = await upload(issuer, token, { label, replaces: retire ? active?.key_id : undefined });
    await changeIdentity(path, (identity) => {
      (identity.issuers[issuer] ??= { keys: [] }).keys.push(key);
      const url = directoryUrl(issuer, key);
      const urls = (identity.directory_urls ?? []).filter((other) => other !== url);
      if (made.agent.directory_url) urls.push(url);
      identity.directory_urls = urls.length > 0 ? urls : undefined;
    });
    return key;
  };
  const key = await uploadAndSave().catch(async (refusal) => {
    // The token may have been used up by the run that was cut short.
    const last = before.at(-1);
    if (!last?.challenge_id || !(await readChallenge(issuer, last.challenge_id).catch(() => null))) throw refusal;
    return last;
  });
  await activate(await readChallenge(issuer, String(key.challenge_id)), key);

  /** @type {(stored: StoredKey) => StoredKey} */
  const settle = (stored) => {
    if (stored.key_id === key.key_id) return { ...stored, state: "active", challenge_id: undefined };
    return stored.state === "active" ? { ...stored, state: "replaced" } : stored;
  };
  return changeIdentity(path, ({ issuers }) => {
    issuers[issuer].keys = issuers[issuer].keys.map(settle);
  });
}

/**
 * Makes a key and sends its public half. `made` is the issuer's answer.
 * @param {string} issuer
 * @param {string} token
 * @param {{label?: string, replaces?: string, agent_id?: string}} terms
 */
export async function upload(issuer, token, terms) {
  const { private_key, public_key } = await newKey();
  const authorization = `Bearer ${token.trim()}`;
  const made = await call(issuer, "/registration/keys", { public_key, ...terms }, { authorization });
  const [{ agent_id, id: key_id }, { challenge_id }] = [made.key, made.challenge];
  checked(made.challenge, issuer, challenge_id);
  /** @type {StoredKey} */
  const key = { state: "unconfirmed", agent_id, key_id, private_key, challenge_id, replaces: terms.replaces };
  return { key, made };
}

/**
 * @param {Challenge} challenge One that is checked to be its issuer's own.
 * @param {StoredKey} key
 */
export async function activate(challenge, key) {
  if (challenge.purpose !== "registration" || challenge.intent !== key.key_id) {
    throw unsafe("the issuer's challenge is not for registering this key");
  }
  if (challenge.status !== "VERIFIED") await call(challenge.issuer, "/verify", await signProof(challenge, key));
}
