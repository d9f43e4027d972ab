// The identity file, shared with the `notahuman` program.

import * as fs from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";

import { NotAHumanError } from "./issuer.js";
import { lock } from "./lock.js";

/**
 * @typedef {object} StoredKey
 * @property {"active" | "unconfirmed" | "replaced"} state
 * @property {string} agent_id
 * @property {string} key_id
 * @property {string} private_key
 * @property {string} [challenge_id] The registration challenge of an unconfirmed key.
 * @property {string} [replaces] The key that the issuer revokes on activating this one.
 */

/**
 * @typedef {object} Identity
 * @property {1} version
 * @property {Record<string, {keys: StoredKey[]}>} issuers
 * @property {string} [directory_key] The key of the agent's own directory.
 * @property {string[]} [directory_urls] Where issuers publish this agent, as far as they have said.
 * @property {import("./workload.js").Workload} [workload] It takes the place of `issuers`, and is never in a file.
 */

const KEY_FIELDS = {
  state: /^(active|unconfirmed|replaced)$/,
  agent_id: /^agent_[\w-]+$/,
  key_id: /^key_\w+$/,
  private_key: /^[\w+/-]{43}=?$/,
};

/** @param {string} name */
export const variable = (name) => (process.env[name]?.trim() ? process.env[name] : undefined);

/**
 * From `path`, else `NOTAHUMAN_IDENTITY_JSON`, else the default file.
 * @param {string} [path]
 */
export function loadIdentity(path) {
  const json = path ? undefined : variable("NOTAHUMAN_IDENTITY_JSON");
  return json ? parse(json, "NOTAHUMAN_IDENTITY_JSON") : read(path ?? defaultPath());
}

/**
 * Changes the identity in place under the program's own lock, and replaces the file in one step.
 * @param {string | undefined} path
 * @param {(identity: Identity) => void} change
 */
export async function changeIdentity(path, change) {
  if (!path && variable("NOTAHUMAN_IDENTITY_JSON")) {
    throw new NotAHumanError("IDENTITY", "NOTAHUMAN_IDENTITY_JSON cannot be changed; unset it to use a file");
  }
  const named = path ?? defaultPath();
  // Through any link, so that saving replaces the file and not the link.
  const file = fs.existsSync(named) ? fs.realpathSync(named) : named;
  fs.mkdirSync(dirname(file), { recursive: true });
  const held = await lock(`${file}.lock`);
  try {
    const identity = read(file);
    change(identity);
    const draft = `${file}.${crypto.randomUUID()}`;
    fs.writeFileSync(draft, `${JSON.stringify(identity, null, 2)}\n`, { flag: "wx", mode: 0o600, flush: true });
    fs.renameSync(draft, file);
    return identity;
  } finally {
    fs.closeSync(held);
  }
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
  const flaw = findFlaw(identity);
  if (flaw) throw new NotAHumanError("IDENTITY", `${source} is not an identity: ${flaw}`);
  return identity;
}

/**
 * It names a place and never its value, which may be a key.
 * @param {any} identity
 */
function findFlaw({ issuers, directory_key, directory_urls = [] }) {
  if (directory_key && !KEY_FIELDS.private_key.test(directory_key)) return "`directory_key` is not a key";
  if (!Array.isArray(directory_urls)) return "`directory_urls` is not a list";
  if (!issuers || typeof issuers !== "object" || Array.isArray(issuers)) return "`issuers` is not an object";
  for (const [issuer, entry] of Object.entries(issuers)) {
    if (!Array.isArray(entry?.keys)) return `${issuer} has no list of \`keys\``;
    for (const [index, key] of entry.keys.entries()) {
      const [name] = Object.entries(KEY_FIELDS).find(([name, pattern]) => !pattern.test(key?.[name])) ?? [];
      if (name) return `key ${index + 1} of ${issuer} has a missing or unknown \`${name}\``;
    }
  }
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
