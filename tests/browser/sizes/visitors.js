// One site that very many agents visit: its usage, its previews, and the lists of its events.
import { printHeadings } from "../support/measure.js";
import { project } from "../support/history.js";
import { checkedForm } from "./editor.js";

export async function visitors(start, agents) {
  await using stage = await start();
  const { product, owner, time } = stage;
  const site = await owner.site("https://shop.example");
  const busiest = project(product, `${import.meta.dirname}/visitors.sql`, { agents, site: site.id }).trim().split("\n").at(-1);
  const [page, api] = [`/sites/${site.id}`, `/api/v1/sites/${site.id}`];

  printHeadings(`${agents} visiting agents, ms`);
  await time("the site's page", page);
  for (const period of ["24h", "30d"]) {
    await time(`  with its usage, ${period}`, `${page}?period=${period}`);
    await time(`API: usage, ${period}`, `${api}/usage?period=${period}`);
    await time(`overview, ${period}`, `/?period=${period}`);
  }
  await time("the busiest visitor's page", `/visitor?id=${busiest}`);
  await time("  its events", `/events?site_id=${site.id}&agent_id=${busiest}`);
  for (const [name, policy] of Object.entries({
    "denying one agent": { default: "allow", rules: [{ effect: "deny", agents: [busiest] }] },
    "denying a domain": { default: "allow", rules: [{ effect: "deny", domains: ["partner4.example"] }] },
    "denying all": { default: "deny" },
  })) {
    await time(`API: preview of ${name}`, `${api}/policy/preview`, { request: ["--json", JSON.stringify({ policy })] });
  }
  await time("the editor's preview of denying all", `${page}/policy`, { request: ["--data", await checkedForm(product, owner, site, { default: "deny" })] });
  await time(`CSV of the last day's events`, `/events.csv?since=${new Date(Date.now() - 86_400_000).toISOString()}`, { goal: null });
}
