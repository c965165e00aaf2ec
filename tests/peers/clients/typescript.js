// A client on the TypeScript SDK. support.drive explains its arguments.
import { ClientCredentialsProvider } from "@modelcontextprotocol/sdk/client/auth-extensions.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [kind, target, steps] = JSON.parse(process.argv[2]);
const options = { requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } } };
const transport = {
  stdio: () => new StdioClientTransport({ command: target[0], args: target.slice(1) }),
  sse: () => new SSEClientTransport(new URL(target), options),
  http: () => new StreamableHTTPClientTransport(new URL(target), options),
  // It is told no issuer, so it must find one from the server's 401.
  oauth: () => {
    const authProvider = new ClientCredentialsProvider({ clientId: "robot", clientSecret: "secret" });
    return new StreamableHTTPClientTransport(new URL(target), { authProvider });
  },
}[kind]();

const results = [];
const remember = transport.setProtocolVersion?.bind(transport);
transport.setProtocolVersion = (version) => {
  results.push(version);
  remember?.(version);
};
const client = new Client({ name: "test", version: "1" });
await client.connect(transport);
const methods = {
  list_tools: () => client.listTools(),
  call_tool: (name, values) => client.callTool({ name, arguments: values }),
  list_resources: () => client.listResources(),
  list_resource_templates: () => client.listResourceTemplates(),
  read_resource: (uri) => client.readResource({ uri }),
  list_prompts: () => client.listPrompts(),
  get_prompt: (name, values) => client.getPrompt({ name, arguments: values }),
};
for (const [name, ...values] of steps) results.push(await methods[name](...values));
await client.close();
console.log(JSON.stringify(results));
