// The real product and a real browser, for one test file.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { openBrowser } from "./browser.js";
import { certificate, newVisitor, startProxy, untilPrinted } from "./proxy.js";

export const target = process.env.CARGO_TARGET_DIR ?? fileURLToPath(new URL("../../../target", import.meta.url));

/** Serves `handler` on a free loopback port; with `isSecure`, over TLS. */
export async function listen(handler, isSecure = false) {
  const keys = isSecure && { cert: readFileSync(certificate.cert), key: readFileSync(certificate.key) };
  const server = (keys ? createSecureServer(keys, handler) : createServer(handler)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  const close = () => new Promise((done) => server.close(done).closeAllConnections());
  return { port, origin: `${isSecure ? "https" : "http"}://127.0.0.1:${port}`, close };
}

export async function freePorts(count) {
  const servers = await Promise.all(Array.from({ length: count }, () => listen()));
  await Promise.all(servers.map(({ close }) => close()));
  return servers.map(({ port }) => port);
}

/** Asks until there is an answer. The limit is there to end a hang, not to time anything. */
export async function eventually(what, attempt) {
  for (const deadline = Date.now() + 120_000; Date.now() < deadline; await setTimeout(100)) {
    const answer = await attempt();
    if (answer) return answer;
  }
  assert.fail(`gave up waiting until ${what}`);
}

/**
 * The product with its default limits, behind a proxy. In a setting, `PORT` stands for the port that it is reached at.
 * Given a `PUBLIC_URL` of the test's own, it is reached without TLS.
 */
export async function startProduct(settings = {}, { profile = "debug", isProxied = true } = {}) {
  const [port, sparePort] = await freePorts(2);
  const upstream = isProxied ? sparePort : port;
  const isSecure = Boolean(certificate) && !settings.PUBLIC_URL;
  const issuer = `${isSecure ? "https" : "http"}://localhost:${port}`;
  const folder = mkdtempSync(join(tmpdir(), "notahuman-"));
  // Under root, Postgres runs as another user.
  chmodSync(folder, 0o711);
  const env = { ...process.env };
  for (const [name, value] of Object.entries({ PUBLIC_URL: issuer, TRUSTED_PROXIES: "127.0.0.1/32", ...settings })) {
    env[`NOTAHUMAN_${name}`] = value.replace("PORT", port);
  }
  const proxy = { port, upstream, folder, isSecure };
  let stopProxy = isProxied ? await startProxy(proxy) : undefined;
  const program = (name) => join(target, profile, name);
  const server = spawn(program("notahuman-server"), ["dev", "--port", upstream, "--data-dir", folder], { env });
  const exited = once(server, "exit");
  const output = await untilPrinted(server, "notahuman is running").catch(async (error) => {
    await stopProxy?.();
    throw error;
  });
  let printed = "";
  for (const stream of [server.stdout, server.stderr]) stream.on("data", (chunk) => (printed += chunk));
  const browser = openBrowser();

  return {
    issuer,
    folder,
    output,
    program,
    pid: server.pid,

    /** Its output and its log, since it became ready. */
    printed: () => printed,

    /** Runs one of the operator's commands. */
    operate: (...words) => execFileSync("sh", ["-c", '. "$0/env" && exec "$@"', folder, program("notahuman-server"), ...words], { env, encoding: "utf8" }),

    /** A page in a profile and a network of its own. Its `faults` are uncaught errors and CSP violations. */
    async page(options) {
      const context = await browser.newContext({ baseURL: issuer, userAgent: newVisitor(), ...options });
      const page = await context.newPage();
      page.faults = [];
      // Firefox reports a request that found no server as an error of the page, even where the script has caught it.
      page.on("pageerror", ({ message }) => message.includes("CORS request did not succeed") || page.faults.push(message));
      page.on("console", (line) => /Content.Security.Policy|Trusted/.test(line.text()) && page.faults.push(line.text()));
      return page;
    },

    async call(method, path, body, token) {
      const headers = { "content-type": "application/json", "user-agent": newVisitor(), ...(token && { authorization: `Bearer ${token}` }) };
      const url = issuer + (path.startsWith("/auth") ? path : `/api/v1${path}`);
      return (await fetch(url, { method, headers, body: body && JSON.stringify(body) })).json();
    },

    /** Runs `steps` while nothing listens at the issuer's address. */
    async whileUnreachable(steps) {
      await stopProxy();
      try {
        await steps();
      } finally {
        stopProxy = await startProxy(proxy);
      }
    },

    async stop() {
      await browser.close();
      await stopProxy?.();
      server.kill();
      await exited;
      rmSync(folder, { recursive: true });
    },
  };
}

/** Runs `story` on a fresh page, which must end without faults. */
export async function withPage(product, story, options) {
  const page = await product.page(options);
  try {
    await story(page);
    assert.deepEqual(page.faults, []);
  } finally {
    await page.context().close();
  }
}
