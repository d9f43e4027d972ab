/** @import { Agent } from "./agent.js" */

/**
 * What this needs of Playwright's `Page` or `Frame`.
 * @typedef {object} Frame
 * @property {() => string} url
 * @property {(selector: string, options: {state: "attached", timeout?: number}) => Promise<any>} waitForSelector
 * @property {(check: (element: any) => boolean, element: any, options: {timeout?: number}) => Promise<unknown>} waitForFunction
 */

/**
 * Answers the first waiting widget in a Playwright page, and waits until its form has the token. For a widget in an
 * iframe, pass that `Frame`. The origin is the browser's own, and never anything that the page says.
 * @param {Agent} agent
 * @param {Frame} page
 * @param {{selector?: string, timeout?: number}} [options] A CSS selector for the widget, and milliseconds to wait.
 */
export async function proveWidget(agent, page, { selector = "*", timeout } = {}) {
  const waiting = `:is(${selector})[data-challenge-url][data-status="pending"]`;
  const widget = await page.waitForSelector(waiting, { state: "attached", timeout });
  // In this order: the handle dies with its document, so a page cannot show a challenge and then move to its origin.
  const origin = page.url();
  const answer = await agent.prove(await widget.getAttribute("data-challenge-url"), { origin });
  await page.waitForFunction((element) => element.dataset.status === "verified", widget, { timeout });
  return answer;
}
