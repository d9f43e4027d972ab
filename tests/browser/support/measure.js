// Timing for the benchmarks.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { parseArgs, promisify } from "node:util";

const NAME_WIDTH = 44;

/** The command's options, each with a default, and as `words` what else it was given. */
export function readOptions(defaults) {
  const options = Object.fromEntries(Object.entries(defaults).map(([name, value]) => [name, { type: "string", default: value }]));
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  return { ...values, words: positionals };
}

/** Prints the times that `once` gives, after 20 rounds to warm up. What is too slow for `seconds` gets fewer rounds of both kinds. */
export async function measure(name, goal, rounds, once, seconds = Infinity) {
  const repeat = async (most, least, seconds) => {
    const [times, deadline] = [[], performance.now() + seconds * 1000];
    while (times.length < most && (times.length < least || performance.now() < deadline)) times.push(await once());
    return times;
  };
  await repeat(20, 1, seconds / 5);
  report(name, goal, await repeat(rounds, 3, seconds));
}

/** Fails the run if the 99th percentile misses `goal`, where there is one. */
export function report(name, goal, times) {
  const sorted = times.toSorted((a, b) => a - b);
  const [median, p99, max] = [0.5, 0.99, 1].map((share) => sorted[Math.ceil(share * sorted.length) - 1]);
  const isMissed = goal !== null && p99 >= goal;
  if (isMissed) process.exitCode = 1;
  printRow(name, [...[median, p99, max, goal].map((ms) => ms?.toFixed(1) ?? ""), times.length], isMissed ? " MISSED" : "");
}

const printRow = (name, cells, remark = "") => console.log(name.padEnd(NAME_WIDTH), ...cells.map((cell) => String(cell).padStart(8)), remark);

export const printHeadings = (title = "milliseconds") => printRow(title, ["median", "p99", "max", "goal", "rounds"]);

/** What curl writes out about a request whose answer it throws away. */
export async function curl(url, headers, format, ...options) {
  const sent = Object.entries(headers).flatMap(([name, value]) => ["--header", `${name}: ${value}`]);
  const always = ["--silent", "--show-error", "--output", "/dev/null", "--write-out", format];
  return (await promisify(execFile)("curl", [...always, ...sent, ...options, url])).stdout;
}

/** How long the whole answer takes, on a new connection. Curl times it, since Node pauses 30 ms to collect large answers. */
export async function timeRequest(url, headers, ...options) {
  const [status, seconds] = (await curl(url, headers, "%{http_code} %{time_total}", ...options)).split(" ").map(Number);
  assert.equal(status, 200, url);
  return seconds * 1000;
}
