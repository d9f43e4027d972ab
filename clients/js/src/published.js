// Published identities: an issuer serves an agent's keys as a directory, whose URL is the agent's id elsewhere.

import { lookup } from "node:dns/promises";
import { BlockList } from "node:net";

import { ask, isLoopback, originOf } from "./issuer.js";
import { importKey, publicJwk } from "./proof.js";

/** @import { StoredKey } from "./identity.js" */

const PRIVATE_RANGES =
  "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/3";
const [isPrivate, isRouted] = [new BlockList(), new BlockList()];
for (const [start, bits] of PRIVATE_RANGES.split(" ").map((range) => range.split("/"))) {
  isPrivate.addSubnet(start, Number(bits));
  // NAT64: a gateway connects to the IPv4 address inside.
  isPrivate.addSubnet(`64:ff9b::${start}`, 96 + Number(bits), "ipv6");
}
isRouted.addSubnet("0.0.0.0", 0);
isRouted.addSubnet("64:ff9b::", 96, "ipv6");
isRouted.addSubnet("2000::", 3, "ipv6");

/**
 * Whether an issuer that a stranger has named is on the internet, and not on the agent's own network. The connection is
 * not tied to this lookup, and need not be: a host inside has no certificate for a stranger's name. A name that is
 * unknown here passes, as only a proxy can then reach it.
 * @param {string} origin
 */
export async function isPublicHttps(origin) {
  const { protocol, hostname } = new URL(origin);
  if (protocol !== "https:" || isLoopback(hostname)) return false;
  const found = await lookup(hostname.replace(/^\[|\]$/g, ""), { all: true }).catch(() => []);
  return found.every(({ address, family }) => {
    const type = family === 6 ? "ipv6" : "ipv4";
    return isRouted.check(address, type) && !isPrivate.check(address, type);
  });
}

/**
 * Where `issuer` would publish the agent. It is never taken from an answer, so no issuer can name another's.
 * @param {string} issuer
 * @param {StoredKey} key
 */
export const directoryUrl = (issuer, key) => `${issuer}/a/${key.agent_id}`;

/**
 * Whether the directory at `url` has `key` now.
 * @param {string} url
 * @param {StoredKey} key
 */
export async function publishes(url, key) {
  const init = { headers: { accept: "application/http-message-signatures-directory+json" } };
  const { keys } = await ask(url, init, { notFound: { keys: [] } });
  const { x } = await publicJwk(await importKey(key.private_key));
  return Array.isArray(keys) && keys.some((jwk) => jwk?.x === x);
}

/**
 * A directory's URL as people type it. The well-known one is named by its origin.
 * @param {string} text
 */
export function parseDirectoryUrl(text) {
  const url = URL.parse(text);
  if (!url || url.search || url.hash) throw new TypeError("a key directory is an https:// URL with no query");
  const path = url.pathname.replace(/\/+/g, "/").replace(/\/$/, "");
  return originOf(url.href) + (path.toLowerCase() === "/.well-known/http-message-signatures-directory" ? "" : path);
}
