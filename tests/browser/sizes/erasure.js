// Exporting and erasing an account with a long history, while another goes on verifying and reading.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { challengeFor, signUp } from "../support/actors.js";
import { addHistory, psql } from "../support/history.js";
import { curl, printHeadings, report, timeRequest } from "../support/measure.js";

/** Ten times as many would add five minutes. */
const MOST_EXPORTED = 1_000_000;

export async function erasure(start, events) {
  await using stage = await start();
  const { product, owner } = stage;
  const sites = [await owner.site("https://shop.example"), await owner.site("https://shop.example"), await owner.site("https://shop.example")];
  addHistory(product, { events, sites, agents: events / 1000 });
  psql(product, "-c", "checkpoint");
  const summary = (ms) => `${(ms / 1000).toFixed(1)} s, ${Math.round((events / ms) * 1000)} events a second`;

  if (events <= MOST_EXPORTED) {
    const exported = await curl(`${product.issuer}/api/v1/me/export`, owner.headers, "%{time_total} %{size_download}", "--fail", "--request", "POST");
    const [seconds, bytes] = exported.split(" ");
    console.log(`Exporting ${events} events: ${summary(seconds * 1000)}, ${Math.round(bytes / 1e6)} MB`);
  }

  const neighbour = await signUp(product);
  const [site, agent] = [await neighbour.site("https://other.example"), await neighbour.agent()];
  /** The neighbour's times, for as long as `goesOn`. */
  async function watch(goesOn) {
    const [verifications, reads] = [[], []];
    do {
      for (let round = 0; round < 10; round++) {
        const began = performance.now();
        const { token } = await agent.answer(await challengeFor(product, site, { action: "checkout" }));
        assert.ok((await product.call("POST", "/tokens/verify", { token, secret: site.secret })).verified);
        verifications.push(performance.now() - began);
        reads.push(await timeRequest(`${product.issuer}/api/v1/events`, neighbour.headers));
        await setTimeout(10);
      }
    } while (goesOn(reads.length));
    return { verifications, reads };
  }
  const before = await watch((rounds) => rounds < 100);

  // Deleting takes a recent sign-in.
  psql(product, "-c", "update sessions set signed_in_at = now()");
  const began = performance.now();
  await curl(`${product.issuer}/api/v1/me`, owner.headers, "", "--fail", "--request", "DELETE");
  const answered = performance.now() - began;
  const during = await watch(() => psql(product, "-c", "select passes from erasures").trim() == "0");
  console.log(`Erasing ${events} events: answered in ${Math.round(answered)} ms, done in ${summary(performance.now() - began)}`);
  assert.equal(psql(product, "-c", `select count(*) from events where site_id = any('{${sites.map(({ id }) => id)}}')`).trim(), "0");

  printHeadings("another account, ms");
  for (const [when, { verifications, reads }] of Object.entries({ before, during })) {
    report(`a whole verification, ${when}`, null, verifications);
    report(`API: its events, ${when}`, 20, reads);
  }
}
