// The real product and a real browser, for one test file.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const target = process.env.CARGO_TARGET_DIR ?? fileURLToPath(new URL("../../../target", import.meta.url));

/** Serves `handler` on a free loopback port. */
export async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  const close = () => new Promise((done) => server.close(done).closeAllConnections());
  return { port, origin: `http://127.0.0.1:${port}`, close };
}

/** In a setting, `PORT` stands for the port that the product gets. */
export async function startProduct(settings = {}, profile = "debug") {
  const { port, close } = await listen();
  await close();
  const folder = mkdtempSync(join(tmpdir(), "notahuman-"));
  // Under root, Postgres runs as another user.
  chmodSync(folder, 0o711);
  const env = { ...process.env };
  for (const [name, value] of Object.entries({ LIMIT_SCALE: "100", ...settings })) {
    env[`NOTAHUMAN_${name}`] = value.replace("PORT", port);
  }
  const program = (name) => join(target, profile, name);
  const server = spawn(program("notahuman-server"), ["dev", "--port", port, "--data-dir", folder], { env });
  const exited = once(server, "exit");
  let output = "";
  await new Promise((ready, failed) => {
    const read = (chunk) => (output += chunk).includes("notahuman is running") && ready();
    server.stdout.on("data", read);
    server.stderr.on("data", read);
    exited.then(() => failed(new Error(`the server stopped:\n${output}`)), failed);
  });
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, ignoreDefaultArgs: ["--disable-back-forward-cache"] });
  const issuer = `http://localhost:${port}`;

  return {
    issuer,
    folder,
    output,
    program,

    /** A page in a profile of its own. Its `faults` are uncaught errors and CSP violations. */
    async page(options) {
      const context = await browser.newContext({ baseURL: issuer, ...options });
      const page = await context.newPage();
      page.faults = [];
      page.on("pageerror", (error) => page.faults.push(error.message));
      page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && page.faults.push(line.text()));
      return page;
    },

    async call(method, path, body, token) {
      const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
      const url = issuer + (path.startsWith("/auth") ? path : `/api/v1${path}`);
      return (await fetch(url, { method, headers, body: body && JSON.stringify(body) })).json();
    },

    async stop() {
      await browser.close();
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
