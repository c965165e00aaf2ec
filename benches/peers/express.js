// Express on the TypeScript SDK, with JSON replies. A client that shakes hands gets a session, which keeps its server.
// For any other request the SDK takes a new one.
import { randomUUID } from "node:crypto";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";
import express from "express";
import { z } from "zod";

// Made once. With UNTUNED set, each server builds its own, as it does by default.
const jsonSchemaValidator = process.env.UNTUNED ? undefined : new AjvJsonSchemaValidator();
const inputSchema = z.object({
  a: z.number(),
  b: z.number(),
  operation: z.enum(["add", "subtract", "multiply", "divide"]),
});

function calculator({ a, b, operation }) {
  const result = { add: a + b, subtract: a - b, multiply: a * b, divide: a / b }[operation];
  return { content: [{ type: "text", text: `Result = ${result}` }] };
}

const sessions = new Map();
express()
  .post("/mcp", express.json(), async (request, response) => {
    const known = sessions.get(request.headers["mcp-session-id"]);
    if (known) return known.handleRequest(request, response, request.body);
    const server = new McpServer({ name: "calculator", version: "1" }, { jsonSchemaValidator });
    server.registerTool("calculator", { inputSchema }, calculator);
    const sessionIdGenerator = request.body.method === "initialize" ? randomUUID : undefined;
    const onsessioninitialized = (id) => sessions.set(id, transport);
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator,
      onsessioninitialized,
      enableJsonResponse: true,
    });
    if (!sessionIdGenerator) response.on("close", () => server.close());
    await server.connect(transport);
    await transport.handleRequest(request, response, request.body);
  })
  .listen(Number(process.env.PORT), "127.0.0.1");
