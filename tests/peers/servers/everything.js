// npm's server-everything over Streamable HTTP. Its own launcher listens on every address. Argument: a port.
import { randomUUID } from "node:crypto";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createServer } from "@modelcontextprotocol/server-everything/dist/server/index.js";
import express from "express";

const sessions = new Map();

async function openSession() {
  const { server, cleanup } = createServer();
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
    onsessionclosed: cleanup,
  });
  await server.connect(transport);
  return transport;
}

express()
  .all("/mcp", async (request, response) => {
    const transport = sessions.get(request.headers["mcp-session-id"]) ?? (await openSession());
    await transport.handleRequest(request, response);
  })
  .listen(Number(process.argv[2]), "127.0.0.1");
