// The Connect page: this server's URL, and a snippet for each client.
import { mcpUrl, shellQuoted, token } from "./api.js";
import { copyButton, el } from "./dom.js";

/**
 * Each client's name, where its snippet goes, and the snippet.
 * @param {string} secret
 * @returns {[string, string, string][]}
 */
function snippets(secret) {
  const bearer = `Bearer ${secret}`;
  const server = { url: mcpUrl, headers: secret ? { Authorization: bearer } : undefined };
  const bridge = {
    command: "npx",
    args: ["-y", "mcp-remote", mcpUrl, ...(mcpUrl.startsWith("http:") ? ["--allow-http"] : [])],
    env: secret ? { AUTH: bearer } : undefined,
  };
  if (secret) bridge.args.push("--header", "Authorization:${AUTH}");
  const file = (/** @type {string} */ key, /** @type {object} */ toolgate) => JSON.stringify({ [key]: { toolgate } }, null, 2);
  const header = secret ? ` --header ${shellQuoted(`Authorization: ${bearer}`)}` : "";
  return [
    ["Server URL", "Streamable HTTP. For a legacy client, write /sse for /mcp", mcpUrl],
    ["Agent Studio", "Settings, MCP Servers, Add New Server", `Name: toolgate\nServer URL: ${mcpUrl}\nAccess token: ${secret}`],
    ["Claude Code", "In a terminal", `claude mcp add --transport http toolgate ${shellQuoted(mcpUrl)}${header}`],
    ["Cursor", "~/.cursor/mcp.json", file("mcpServers", server)],
    ["VS Code", ".vscode/mcp.json", file("servers", { type: "http", ...server })],
    ["Cline", "cline_mcp_settings.json", file("mcpServers", { type: "streamableHttp", ...server })],
    ["Claude Desktop", "claude_desktop_config.json", file("mcpServers", bridge)],
  ];
}

/** @param {HTMLElement} page */
export function connectPage(page) {
  const sections = snippets(token() && "YOUR_TOKEN").map(([name, place, text], index) => {
    const copy = copyButton("Copy", () => snippets(token())[index][2]);
    const title = el("div", { class: "row" }, el("h3", {}, name), el("span", { class: "quiet" }, place), copy);
    return el("section", { "aria-label": name }, title, el("pre", {}, text));
  });
  const note = token() ? "What you copy holds your token in place of YOUR_TOKEN." : "This server needs no token.";
  page.replaceChildren(el("h2", {}, "Connect a client"), el("p", {}, note), ...sections);
}
