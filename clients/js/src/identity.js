// The identity file, shared with the `notahuman` program.

import * as fs from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { NotAHumanError } from "./issuer.js";

/**
 * @typedef {object} StoredKey
 * @property {"active" | "unconfirmed" | "replaced"} state
 * @property {string} agent_id
 * @property {string} key_id
 * @property {string} private_key
 * @property {string} [challenge_id] The registration challenge of an unconfirmed key.
 */

/** @typedef {{version: 1, issuers: Record<string, {keys: StoredKey[]}>}} Identity */

/** @param {string} name */
const variable = (name) => (process.env[name]?.trim() ? process.env[name] : undefined);

/**
 * From `path`, else `NOTAHUMAN_IDENTITY_JSON`, else the default file.
 * @param {string} [path]
 */
export function loadIdentity(path) {
  const json = path ? undefined : variable("NOTAHUMAN_IDENTITY_JSON");
  return json ? parse(json, "NOTAHUMAN_IDENTITY_JSON") : read(path ?? defaultPath());
}

/**
 * Changes the keys of one issuer, and replaces the file in one step.
 * @param {string | undefined} path
 * @param {string} issuer
 * @param {(keys: StoredKey[]) => StoredKey[]} change
 */
export async function changeKeys(path, issuer, change) {
  if (!path && variable("NOTAHUMAN_IDENTITY_JSON")) {
    throw new NotAHumanError("IDENTITY", "NOTAHUMAN_IDENTITY_JSON cannot be changed; unset it to use a file");
  }
  const named = path ?? defaultPath();
  // Through any link, so that saving replaces the file and not the link.
  const file = fs.existsSync(named) ? fs.realpathSync(named) : named;
  const draft = `${file}.new`;
  fs.mkdirSync(dirname(file), { recursive: true });
  const descriptor = await claim(draft);
  try {
    const identity = read(file);
    const keys = change(identity.issuers[issuer]?.keys ?? []);
    if (keys.length > 0) identity.issuers[issuer] = { ...identity.issuers[issuer], keys };
    fs.writeFileSync(descriptor, `${JSON.stringify(identity, null, 2)}\n`);
    fs.fsyncSync(descriptor);
    fs.renameSync(draft, file);
    return identity;
  } catch (error) {
    fs.rmSync(draft);
    throw error;
  } finally {
    fs.closeSync(descriptor);
  }
}

/**
 * Node has no file locks, so the draft is the lock: only one writer can create it.
 * @param {string} draft
 */
async function claim(draft) {
  for (let tries = 0; tries < 100; tries++) {
    try {
      return fs.openSync(draft, "wx", 0o600);
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EEXIST") throw error;
      await sleep(50);
    }
  }
  throw new NotAHumanError("IDENTITY", `${draft} is in the way; if no other program is registering, remove it`);
}

/**
 * A file that is absent or empty is an identity with no keys.
 * @param {string} path
 */
function read(path) {
  const json = fs.statSync(path, { throwIfNoEntry: false }) && fs.readFileSync(path, "utf8").trim();
  return parse(json || '{"version": 1}', path);
}

/**
 * @param {string} json
 * @param {string} source
 * @returns {Identity}
 */
function parse(json, source) {
  let identity;
  try {
    identity = { issuers: {}, ...JSON.parse(json.trim()) };
  } catch {
    // The parser's own message may quote a key.
    throw new NotAHumanError("IDENTITY", `${source} is not JSON`);
  }
  if (identity.version !== 1) throw new NotAHumanError("IDENTITY", `${source} is not an identity of version 1`);
  return identity;
}

function defaultPath() {
  return variable("NOTAHUMAN_IDENTITY") ?? join(configFolder(), "notahuman", "identity.json");
}

function configFolder() {
  if (process.platform === "win32") return variable("APPDATA") ?? join(homedir(), "AppData", "Roaming");
  if (process.platform === "darwin") return join(homedir(), "Library", "Application Support");
  const named = variable("XDG_CONFIG_HOME");
  return named && isAbsolute(named) ? named : join(homedir(), ".config");
}
