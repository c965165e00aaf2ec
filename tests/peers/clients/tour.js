// A client on the TypeScript SDK that answers every question. test_same_as_direct.tour explains its argument.
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks";
import * as types from "@modelcontextprotocol/sdk/types.js";

const { transport: kind, target, steps, answers } = JSON.parse(process.argv[2]);
const options = { requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } } };
const transport = {
  stdio: () => new StdioClientTransport({ command: target[0], args: target.slice(1), stderr: "ignore" }),
  sse: () => new SSEClientTransport(new URL(target), options),
  http: () => new StreamableHTTPClientTransport(new URL(target), options),
}[kind]();

const seen = { results: [], questions: [], notifications: [] };
const capabilities = {
  sampling: {},
  elicitation: { form: {}, url: {} },
  roots: { listChanged: true },
  tasks: { requests: { sampling: { createMessage: {} } } },
};
const taskStore = new InMemoryTaskStore();
const client = new Client({ name: "tour", version: "1" }, { capabilities, taskStore });
for (const schema of [types.CreateMessageRequestSchema, types.ElicitRequestSchema, types.ListRootsRequestSchema]) {
  client.setRequestHandler(schema, async ({ method, params }, extra) => {
    seen.questions.push({ method, params: params ?? {} });
    const answer = params?.mode === "url" ? { action: "accept" } : answers[method];
    if (!params?.task) return answer;
    const task = await extra.taskStore.createTask({});
    await taskStore.storeTaskResult(task.taskId, "completed", answer);
    return { task };
  });
}
client.fallbackNotificationHandler = async ({ method, params }) =>
  seen.notifications.push({ method, params: params ?? {} });
// The SDK's own handler drops a report that arrives together with its result.
client.removeNotificationHandler("notifications/progress");
await client.connect(transport);

const actions = {
  async request(method, params) {
    return client
      .request({ method, params }, types.ResultSchema)
      .catch(({ code, message, data }) => ({ code, message, data }));
  },
  async task(name, values) {
    const messages = await Array.fromAsync(
      client.experimental.tasks.callToolStream({ name, arguments: values }, undefined, { task: {} }),
    );
    return messages.at(-1);
  },
  async abort(name, values) {
    return client
      .callTool({ name, arguments: values }, undefined, { signal: AbortSignal.timeout(500) })
      .catch(() => "aborted");
  },
  roots_changed: () => client.sendRootsListChanged(),
  async wait_for(text, count) {
    while (seen.notifications.filter((message) => JSON.stringify(message).includes(text)).length < count)
      await sleep(20);
  },
};
for (const [action, ...values] of steps) seen.results.push((await actions[action](...values)) ?? null);
console.log(JSON.stringify({ ...seen, instructions: client.getInstructions() }));
await client.close();
process.exit(0);
