/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { Site } from "./site.js" */

/**
 * Express middleware that lets only a proven agent through, and leaves the verdict in `res.locals.notahuman`. The token
 * is in the `NotAHuman-Token` header or, after a body parser, in the widget's `notahuman-response` field.
 * @param {Site} site
 * @param {{action: string}} expected
 * @returns {(req: IncomingMessage & {body?: any}, res: ServerResponse & {locals: Record<string, any>},
 *   next: (error?: unknown) => void) => void}
 */
export function requireAgent(site, expected) {
  const guard = site.guard(expected);
  return (req, res, next) => {
    guard(req.headers["notahuman-token"] ?? req.body?.["notahuman-response"])
      .then(async (verdict) => {
        if (verdict instanceof Response) {
          res.writeHead(verdict.status, Object.fromEntries(verdict.headers)).end(await verdict.text());
        } else {
          res.locals.notahuman = verdict;
          next();
        }
      })
      .catch(next);
  };
}
