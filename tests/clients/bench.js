// Calls a URL one at a time, by `fetch`, the SDK or `notahuman mcp`. Prints each call's milliseconds, and the CPU's for all.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Agent } from "notahuman";

const [caller, url, warmUp, count] = process.argv.slice(2);
const [agent, mcp] = [Agent.load(), new Client({ name: "bench", version: "1" })];
const transport = new StdioClientTransport({ command: "notahuman", args: ["mcp"], env: process.env });
if (caller === "mcp") await mcp.connect(transport);

async function status() {
  if (caller === "mcp") return (await mcp.callTool({ name: "fetch", arguments: { url } })).structuredContent.status;
  const response = await (caller === "js" ? agent.fetch : fetch)(url);
  await response.text();
  return response.status;
}

async function call() {
  const began = performance.now();
  assert.equal(await status(), 200);
  return performance.now() - began;
}

/** Of the MCP server, and not its client. Linux counts in hundredths of a second. */
function cpu() {
  const [user, system] = readFileSync(`/proc/${transport.pid ?? "self"}/stat`, "utf8").split(" ").slice(13);
  return user * 10 + system * 10;
}

for (let done = 0; done < warmUp; done++) await call();
const [before, times] = [cpu(), []];
while (times.length < count) times.push(await call());
console.log(JSON.stringify([times, cpu() - before]));
await mcp.close();
