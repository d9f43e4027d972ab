// A month of events, put straight into Postgres.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";

export function psql(product, ...options) {
  const script = '. "$0/env" && exec psql "$NOTAHUMAN_DATABASE_URL" -qXAt -v ON_ERROR_STOP=1 "$@"';
  return execFileSync("sh", ["-c", script, product.folder, ...options], { encoding: "utf8" });
}

/** Runs a script that defines the view `made`. Its `:projection` is the product's own statement, so the rollups are the real ones. */
export function project(product, script, variables) {
  const statement = readFileSync(new URL("../../../shared/events/src/insert.sql", import.meta.url), "utf8");
  const all = { ...variables, projection: statement.replace(/select unnest\(.*\{on_conflict\}/s, "table made") };
  return psql(product, ...Object.entries(all).flatMap(([name, value]) => ["-v", `${name}=${value}`]), "-f", script);
}

/** `sites` take turns, and of `agents` a few are much busier than the rest. */
export function addHistory(product, { events, sites, agents }) {
  project(product, `${import.meta.dirname}/history.sql`, { events, agents, sites: `{${sites.map((site) => site.id)}}` });
}
