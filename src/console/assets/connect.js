// The Connect page: this server's URL, and a snippet for each client.
import { mcpUrl, shellQuoted, token } from "./api.js";
import { copyButton, el } from "./dom.js";

/**
 * Each client's name, where its snippet goes, and the snippet.
 * @param {string} secret
 * @param {string} view
 * @returns {[string, string, string][]}
 */
function snippets(secret, view) {
  const url = view ? `${mcpUrl}/${encodeURIComponent(view)}` : mcpUrl;
  const bearer = `Bearer ${secret}`;
  const server = { url, headers: secret ? { Authorization: bearer } : undefined };
  const bridge = {
    command: "npx",
    args: ["-y", "mcp-remote", url, ...(url.startsWith("http:") ? ["--allow-http"] : [])],
    env: secret ? { AUTH: bearer } : undefined,
  };
  if (secret) bridge.args.push("--header", "Authorization:${AUTH}");
  const file = (/** @type {string} */ key, /** @type {object} */ toolgate) => JSON.stringify({ [key]: { toolgate } }, null, 2);
  const header = secret ? ` --header ${shellQuoted(`Authorization: ${bearer}`)}` : "";
  return [
    ["Server URL", "Streamable HTTP. For a legacy client, write /sse for /mcp", url],
    ["Agent Studio", "Settings, MCP Servers, Add New Server", `Name: toolgate\nServer URL: ${url}\nAccess token: ${secret}`],
    ["Claude Code", "In a terminal", `claude mcp add --transport http toolgate ${shellQuoted(url)}${header}`],
    ["Cursor", "~/.cursor/mcp.json", file("mcpServers", server)],
    ["VS Code", ".vscode/mcp.json", file("servers", { type: "http", ...server })],
    ["Cline", "cline_mcp_settings.json", file("mcpServers", { type: "streamableHttp", ...server })],
    ["Claude Desktop", "claude_desktop_config.json", file("mcpServers", bridge)],
  ];
}

/** @param {HTMLElement} page @param {string[]} views */
export function connectPage(page, views) {
  const options = views.map((name) => el("option", { value: name }, name));
  const choice = el("select", { "aria-label": "View" }, el("option", { value: "" }, "All tools"), ...options);
  const list = el("div", {});
  const show = () => {
    const view = /** @type {HTMLSelectElement} */ (choice).value;
    const sections = snippets(token() && "YOUR_TOKEN", view).map(([name, place, text], index) => {
      const copy = copyButton("Copy", () => snippets(token(), view)[index][2]);
      const title = el("div", { class: "row" }, el("h3", {}, name), el("span", { class: "quiet" }, place), copy);
      return el("section", { "aria-label": name }, title, el("pre", {}, text));
    });
    list.replaceChildren(...sections);
  };
  choice.hidden = views.length === 0;
  choice.addEventListener("change", show);
  show();
  const note = token() ? "What you copy holds your token in place of YOUR_TOKEN." : "This server needs no token.";
  page.replaceChildren(el("h2", {}, "Connect a client"), el("p", {}, note), choice, list);
}
