// Serves the route handler from the docs, calling it as Next.js does: with a Request, for a Response.
import { createServer } from "node:http";

import { GET } from "./route.js";

createServer(async ({ url, headers }, response) => {
  const answer = await GET(new Request(process.env.ORIGIN + url, { headers }));
  response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
}).listen(process.env.PORT, "127.0.0.1");
