// A TypeScript SDK server with hand-written schemas, every kind of result, questions and hostile texts.
// It notes each call's arguments in received.jsonl. Its argument is how many milliseconds it takes to start.
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const HOSTILE = "<img src=x onerror='window.ran=1'><script>window.ran=1</script> [run](javascript:window.ran=1)";
const SVG = `<svg xmlns="http://www.w3.org/2000/svg" width="60" height="30" onload="parent.ran=1"><rect width="60" height="30" fill="teal"/></svg>`;
const WAV = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQIAAACAgA==";

const server = new Server({ name: "media", version: "1" }, { capabilities: { tools: { listChanged: true } } });
const say = (text) => ({ content: [{ type: "text", text }] });
const note = (value) => appendFileSync("received.jsonl", `${JSON.stringify(value)}\n`);
const only = (name, schema) => ({ type: "object", properties: { [name]: schema }, required: [name] });

/** Runs until the test makes the file "go", and takes no notice of a cancellation. */
async function wait(_, { sendNotification, _meta }) {
  const params = { progressToken: _meta?.progressToken, progress: 2 / 3, total: 1, message: "Nearly there" };
  await sendNotification({ method: "notifications/progress", params });
  while (!existsSync("go")) await sleep(50);
  return say("Waited");
}

const tools = {
  create_pull_request: { description: "Proposes a change" },
  a_find_all: {},
  find: {
    description: "Looks a customer up",
    inputSchema: { type: "object", oneOf: [only("id", { type: "integer" }), only("email", { type: "string" })] },
  },
  paint: {
    inputSchema: {
      type: "object",
      definitions: { colour: { oneOf: ["Red", "Blue"].map((title) => ({ const: title.toLowerCase(), title })) } },
      allOf: [only("colour", { allOf: [{ $ref: "#/definitions/colour" }] }), only("glossy", { type: "boolean" })],
    },
  },
  ship: {
    inputSchema: {
      type: "object",
      properties: { box: { ...only("size", { type: "integer", default: 3 }), default: {} } },
      required: ["box"],
    },
  },
  visit: {
    run: async ({ url }) =>
      say((await server.elicitInput({ mode: "url", message: "Go", url, elicitationId: "1" })).action),
    inputSchema: only("url", { type: "string" }),
  },
  gallery: {
    run: () => ({
      content: [
        { type: "resource_link", uri: "https://example.com/report", name: "The report" },
        { type: "image", mimeType: "image/svg+xml", data: btoa(SVG) },
        { type: "audio", mimeType: "audio/wav", data: WAV },
        { type: "resource", resource: { uri: "file:///my%20page.html", mimeType: "text/html", blob: btoa(HOSTILE) } },
      ],
    }),
  },
  structured: { run: () => ({ content: [], structuredContent: { degrees: 21 } }) },
  hostile: {
    title: HOSTILE,
    description: `**Bold** ${HOSTILE}`,
    inputSchema: only(HOSTILE, { enum: [HOSTILE], description: HOSTILE }),
    run: () => ({
      content: [...say(HOSTILE).content, { type: "resource_link", uri: "javascript:ran=1", name: HOSTILE }],
    }),
  },
  ask: {
    run: async () => {
      const properties = { name: { type: "string" }, age: { type: "integer", default: 30 } };
      const requestedSchema = { type: "object", properties, required: ["name"] };
      note(await server.elicitInput({ message: "Who are you?", requestedSchema }));
      const messages = [{ role: "user", content: { type: "text", text: "Name a colour" } }];
      return say((await server.createMessage({ messages, maxTokens: 5 })).content.text);
    },
  },
  grow: {
    run: async () => {
      tools.grown = {};
      await server.sendToolListChanged();
      return say("Grown");
    },
  },
};
for (let number = 1; number <= 7; number++) tools[`wait_${number}`] = { run: wait };

server.setRequestHandler(ListToolsRequestSchema, () => ({
  tools: Object.entries(tools).map(([name, tool]) => ({ name, inputSchema: { type: "object" }, ...tool })),
}));
server.setRequestHandler(CallToolRequestSchema, ({ params }, extra) => {
  note(params.arguments);
  return tools[params.name].run?.(params.arguments, extra) ?? say("Noted");
});
console.error(`Process ${process.pid} ${HOSTILE}`);
await sleep(Number(process.argv[2] ?? 0));
await server.connect(new StdioServerTransport());
