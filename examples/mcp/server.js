// An MCP server with no authentication code. It listens on loopback, so that only the proxy in front of it can reach it.
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";

const handler = createMcpHandler(({ requestInfo }) => {
  const server = new McpServer({ name: "greeter", version: "1.0.0" });
  server.registerTool("greet", { description: "Greets the agent that calls it" }, () => ({
    content: [{ type: "text", text: `Hello, ${requestInfo.headers.get("x-agent-id")}.` }],
  }));
  return server;
});

createServer(toNodeHandler(handler)).listen(process.env.PORT ?? 8000, "127.0.0.1");
