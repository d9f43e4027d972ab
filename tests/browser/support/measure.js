// Timing for the benchmarks.
import assert from "node:assert/strict";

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

/** How long the whole answer takes. */
export async function timeGet(url, headers) {
  const began = performance.now();
  const response = await fetch(url, { headers, redirect: "error" });
  await response.arrayBuffer();
  assert.equal(response.status, 200);
  return performance.now() - began;
}
