// The Connect page: this server's URL, and what to give each client.
import { serverUrl, token } from "../lib/api.js";
import { card, el, fill, row, stack } from "../lib/dom.js";
import { shellQuoted } from "../lib/format.js";
import { pretty } from "../lib/json.js";
import { copyButton, textBlock, viewChoice } from "../lib/widgets.js";

/**
 * @typedef {object} Setup
 * @property {(path: string, view: string) => string} urlOf
 * @property {string} secret The token for a client that could sign in. It is empty if clients are to do that.
 * @property {string} key The token for a client that cannot sign in.
 */

/**
 * Each client's name, where its values go, and each value by its label.
 * @param {Setup} setup
 * @param {string} view
 * @returns {[string, string, Record<string, string>][]}
 */
function snippets({ urlOf, secret, key }, view) {
  const url = urlOf("mcp", view);
  const bearer = `Bearer ${secret}`;
  const server = { url, headers: secret ? { Authorization: bearer } : undefined };
  const bridge = {
    command: "npx",
    args: ["-y", "mcp-remote", url, ...(url.startsWith("http:") ? ["--allow-http"] : [])],
    env: secret ? { AUTH: bearer } : undefined,
  };
  if (secret) bridge.args.push("--header", "Authorization:${AUTH}");
  const file = (/** @type {string} */ member, /** @type {object} */ toolgate) => ({
    file: pretty({ [member]: { toolgate } }),
  });
  const header = secret ? ` --header ${shellQuoted(`Authorization: ${bearer}`)}` : "";
  const codex = `codex mcp add toolgate --url ${shellQuoted(url)}`;
  const codexWithToken = `export TOOLGATE_TOKEN=${shellQuoted(secret)}\n${codex} --bearer-token-env-var TOOLGATE_TOKEN`;
  return [
    [
      "Agent Studio",
      "Settings, MCP Servers, Add New Server",
      { Name: "toolgate", "Server URL": url, ...(key && { "Access token": key }) },
    ],
    [
      "Claude Code",
      "In a terminal",
      { command: `claude mcp add --transport http toolgate ${shellQuoted(url)}${header}` },
    ],
    [
      "Codex",
      secret ? "In a terminal. Codex needs the variable whenever it starts" : "In a terminal",
      { command: secret ? codexWithToken : codex },
    ],
    [
      "Gemini CLI",
      "In a terminal",
      { command: `gemini mcp add -s user -t http toolgate ${shellQuoted(url)}${header}` },
    ],
    ["Cursor", "~/.cursor/mcp.json", file("mcpServers", server)],
    ["VS Code", ".vscode/mcp.json", file("servers", { type: "http", ...server })],
    ["Cline", "cline_mcp_settings.json", file("mcpServers", { type: "streamableHttp", ...server })],
    ["Claude Desktop", "claude_desktop_config.json", file("mcpServers", bridge)],
    [
      "Any other client",
      secret || !key ? "Send the token as a bearer token" : "It signs in by OAuth",
      { "Streamable HTTP": url, "Legacy SSE": urlOf("sse", view) },
    ],
  ];
}

/**
 * A person's own token ends within minutes, so it is never given to a client.
 * @param {import("../lib/session.js").Session} session
 * @param {string} own This tab's token, or what stands for it.
 * @returns {Setup}
 */
function setupFor({ is_a_person, clients_sign_in, public_url }, own) {
  const signsIn = is_a_person || clients_sign_in;
  // A client that signs in must be given the very URL that the metadata names.
  const base = signsIn && public_url?.replace(/\/$/, "");
  return {
    urlOf: (path, view) => (base ? `${base}/${path}${view && `/${encodeURIComponent(view)}`}` : serverUrl(path, view)),
    secret: signsIn ? "" : own,
    key: is_a_person ? "YOUR_KEY" : own,
  };
}

/** @param {import("../lib/session.js").Session} session */
function noteFor({ is_a_person, clients_sign_in, key_days }) {
  if (!is_a_person && !clients_sign_in) {
    return token() ? "What you copy holds your token in place of YOUR_TOKEN." : "This server needs no token.";
  }
  const canMakeOne = clients_sign_in && key_days > 0;
  const key = canMakeOne ? "Make a key for it under My clients." : "Ask a manager for a key for it.";
  return `A client needs only the URL, and opens a page on which you sign in. Agent Studio cannot. ${is_a_person ? key : "It gets your token."}`;
}

/** @param {import("../lib/session.js").Session} session @param {string} view */
function sections(session, view) {
  return snippets(setupFor(session, token() && "YOUR_TOKEN"), view).map(([client, place, values], index) => {
    const head = row(el("h3", {}, client), el("span", { class: "quiet hints" }, place));
    const isSingle = Object.keys(values).length === 1;
    const rows = Object.entries(values).map(([label, text]) => {
      const name = isSingle ? `Copy the ${label} for ${client}` : `Copy ${label}`;
      const copy = copyButton("Copy", () => snippets(setupFor(session, token()), view)[index][2][label], {
        "aria-label": name,
      });
      if (isSingle) head.append(copy);
      return isSingle
        ? textBlock(text)
        : el("div", { class: "value" }, el("span", {}, label), el("code", {}, text), copy);
    });
    return card(client, head, ...rows);
  });
}

/** @type {import("../pages.js").MakePage} */
export function connectPage(page, session) {
  const views = viewChoice(session.views);
  const list = stack();
  const show = () => fill(list, sections(session, views.value));
  views.addEventListener("change", show);
  fill(page, [el("h2", {}, "Connect a client"), el("p", {}, noteFor(session)), views, list]);
  return show;
}
