// A server on the TypeScript SDK, with sessions. Arguments: stdio, sse or streamable-http, and a port.
import { randomUUID } from "node:crypto";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import express from "express";
import { z } from "zod";

async function serve(transport) {
  const server = new McpServer({ name: "peer", version: "1" });
  server.registerTool("repeat", { inputSchema: { text: z.string(), times: z.number().int() } }, ({ text, times }) => ({
    content: [{ type: "text", text: text.repeat(times) }],
  }));
  await server.connect(transport);
  return transport;
}

if (process.argv[2] === "stdio") {
  await serve(new StdioServerTransport());
} else {
  const sessions = new Map();
  express()
    .get("/sse", async (_, response) => {
      const transport = new SSEServerTransport("/messages", response);
      sessions.set(transport.sessionId, transport);
      await serve(transport);
    })
    .post("/messages", (request, response) =>
      sessions.get(request.query.sessionId).handlePostMessage(request, response),
    )
    .all("/mcp", async (request, response) => {
      const options = { sessionIdGenerator: randomUUID, onsessioninitialized: (id) => sessions.set(id, transport) };
      const transport =
        sessions.get(request.headers["mcp-session-id"]) ?? (await serve(new StreamableHTTPServerTransport(options)));
      await transport.handleRequest(request, response);
    })
    .listen(Number(process.argv[3]), "127.0.0.1");
}
