// What grows with a customer, at a usual size and at ten times it. Run by `scripts/bench sizes`.
import assert from "node:assert/strict";
import { erasure } from "./sizes/erasure.js";
import { policy } from "./sizes/policy.js";
import { visitors } from "./sizes/visitors.js";
import { webhooks } from "./sizes/webhooks.js";
import { signUp } from "./support/actors.js";
import { measure, readOptions, timeRequest } from "./support/measure.js";
import { startProduct } from "./support/product.js";

const sizes = { rules: "100,1000", agents: "10000,100000", webhooks: "100,1000", events: "100000,1000000" };
const options = readOptions({ ...sizes, rounds: "200", seconds: "3", profile: "dist" });
const cases = { policy: [policy, options.rules], visitors: [visitors, options.agents], webhooks: [webhooks, options.webhooks], erasure: [erasure, options.events] };

/** A product of its own for each case and size, with an owner. */
async function start(settings) {
  const product = await startProduct({ LIMIT_SCALE: "100", ...settings }, { profile: options.profile, isProxied: false });
  const owner = await signUp(product);
  const headers = { ...owner.headers, origin: product.issuer };
  /** Prints a row. `request` has more options for curl. */
  const time = (name, path, { goal = 20, request = [] } = {}) =>
    measure(name, goal, options.rounds, () => timeRequest(product.issuer + path, headers, ...request), options.seconds).catch((error) => {
      console.log(`${name}: FAILED with ${error.actual ?? error.message}`);
      process.exitCode = 1;
    });
  return { product, owner, time, [Symbol.asyncDispose]: product.stop };
}

for (const name of options.words.length > 0 ? options.words : Object.keys(cases)) {
  assert.ok(Object.hasOwn(cases, name), `unknown case: ${name}`);
  const [run, sizes] = cases[name];
  for (const size of sizes.split(",")) {
    await run(start, Number(size));
    console.log();
  }
}
