// MCP's own TypeScript client. It calls the server now, and again for each line that you type.
import { createInterface } from "node:readline";
import { Client, PrivateKeyJwtProvider, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const url = new URL(process.argv[2] ?? "http://localhost:3000/mcp");
const authProvider = new PrivateKeyJwtProvider({
  clientId: process.env.CLIENT_ID,
  privateKey: JSON.parse(process.env.CLIENT_JWK),
  algorithm: "EdDSA",
  // Without this, the server that you call chooses who gets your assertion.
  expectedIssuer: process.env.OAUTH_ISSUER,
});
const client = new Client({ name: "example", version: "1.0.0" });
await client.connect(new StreamableHTTPClientTransport(url, { authProvider }));

const lines = createInterface(process.stdin)[Symbol.asyncIterator]();
do console.log((await client.callTool({ name: "greet" })).content[0].text);
while (!(await lines.next()).done);
await client.close();
