// Timing for the benchmarks.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** Prints the times that `once` gives, after 20 rounds to warm up. Fails the run if the 99th percentile misses `goal`. */
export async function measure(name, goal, rounds, once) {
  const times = [];
  for (let round = -20; round < rounds; round++) times.push(await once());
  const sorted = times.slice(20).sort((a, b) => a - b);
  const [median, p99, max] = [0.5, 0.99, 1].map((share) => sorted[Math.ceil(share * sorted.length) - 1]);
  if (p99 >= goal) process.exitCode = 1;
  console.log(name.padEnd(34), ...[median, p99, max, goal].map((ms) => ms.toFixed(1).padStart(8)), p99 < goal ? "" : " MISSED");
}

export const printHeadings = () => console.log("milliseconds".padEnd(34), ...["median", "p99", "max", "goal"].map((title) => title.padStart(8)));

/** How long the whole answer takes, on a new connection. Curl times it, since Node pauses 30 ms to collect large answers. */
export async function timeGet(url, headers) {
  const sent = Object.entries(headers).flatMap(([name, value]) => ["--header", `${name}: ${value}`]);
  const { stdout } = await promisify(execFile)("curl", ["--silent", "--output", "/dev/null", "--write-out", "%{http_code} %{time_total}", ...sent, url]);
  const [status, seconds] = stdout.split(" ").map(Number);
  assert.equal(status, 200);
  return seconds * 1000;
}
