// Drives `notahuman mcp` with the official client, and prints the tools, the results and what the user was asked.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { mode, user, calls, flags = [] } = JSON.parse(process.argv[2]);
const client = new Client(
  { name: "test", version: "1" },
  { capabilities: user ? { elicitation: { form: {} } } : {}, versionNegotiation: { mode } },
);
const questions = [];
if (user) {
  client.setRequestHandler("elicitation/create", ({ params }) => {
    questions.push(params.message);
    return user.shift();
  });
}
await client.connect(new StdioClientTransport({ command: "notahuman", args: ["mcp", ...flags], env: process.env }));

const { tools } = await client.listTools();
const results = [];
for (const [name, values] of calls) results.push(await client.callTool({ name, arguments: values }));
await client.close();
console.log(JSON.stringify({ tools, results, questions }));
