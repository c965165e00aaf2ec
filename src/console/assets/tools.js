// The Tools page: a list, and the chosen tool's form and result.
import { ask, mcpUrl, request, send, shellQuoted, token } from "./api.js";
import { copyButton, el, messageOf } from "./dom.js";
import { fields } from "./form.js";

/**
 * Fills the page, and returns the function that shows a tool by its name.
 * @param {HTMLElement} page
 * @returns {Promise<(name: string) => void>}
 */
export async function toolsPage(page) {
  const reply = await ask(mcpUrl, request("tools/list", {}));
  if (reply.error) throw new Error(reply.error.message);
  /** @type {any[]} */
  const tools = reply.result.tools;
  const links = tools.map(({ name }) => el("a", { href: `#tools/${name}` }, name));
  const filter = el("input", { type: "search", placeholder: "Filter", "aria-label": "Filter the tools" });
  filter.addEventListener("input", () => {
    for (const link of links) link.hidden = !link.text.toLowerCase().includes(filter.value.toLowerCase());
  });
  const detail = el("div", {}, "There are no tools for this token.");
  page.replaceChildren(el("div", {}, filter, el("nav", { "aria-label": "Tools" }, ...links)), detail);

  /** Kept, so that what was typed outlives a look at another tool. @type {HTMLElement[]} */
  const views = [];
  let current = 0;
  return (name) => {
    const index = tools.findIndex((tool) => tool.name === name);
    if (index >= 0) current = index;
    links.forEach((link, at) => (link.ariaCurrent = at === current ? "true" : null));
    if (tools.length) detail.replaceChildren((views[current] ??= toolView(tools[current])));
    if (index >= 0) detail.querySelector("h2")?.focus();
  };
}

/** @param {any} tool */
function toolView(tool) {
  const { nodes, read } = fields(tool.inputSchema);
  const curl = copyButton("Copy as curl", () => {
    const values = read();
    const headers = ["Content-Type: application/json", ...(token() ? [`Authorization: Bearer ${token()}`] : [])];
    const body = JSON.stringify(request("tools/call", { name: tool.name, arguments: values }));
    return values && `curl ${shellQuoted(mcpUrl)} ${headers.map((h) => `-H ${shellQuoted(h)}`).join(" ")} -d ${shellQuoted(body)}`;
  });
  const stop = el("button", { type: "button", hidden: "" }, "Stop");
  const status = el("span", { class: "quiet", role: "status" });
  const heading = el("h2", { tabindex: "-1" }, tool.title ?? tool.name);
  const actions = el("div", { class: "row" }, el("button", { class: "primary" }, "Run"), stop, curl, status);
  const form = el("form", {}, heading, el("p", {}, tool.description ?? ""), ...nodes, actions);
  const results = el("div", { class: "results" });

  let running = new AbortController();
  stop.addEventListener("click", () => running.abort());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const values = read();
    if (!values || !stop.hidden) return;
    running = new AbortController();
    const started = performance.now();
    const call = request("tools/call", { name: tool.name, arguments: values, _meta: { progressToken: 1 } });
    status.textContent = "Running…";
    stop.hidden = false;
    /** @type {any} */
    let reply = { error: { message: "The reply broke off." } };
    try {
      for await (const message of send(mcpUrl, call, running.signal)) {
        if (message.method) status.textContent = `${message.params.progress} ${message.params.message ?? ""}`;
        else reply = message;
      }
    } catch (error) {
      reply = { error: { message: running.signal.aborted ? "Stopped." : messageOf(error) } };
    }
    const failed = Boolean(reply.error ?? reply.result.isError);
    status.textContent = `${failed ? "Failed" : "Done"} in ${Math.round(performance.now() - started)} ms`;
    stop.hidden = true;
    results.replaceChildren(
      panel("Result", failed, ...(reply.error ? [reply.error.message] : reply.result.content.map(block))),
      panel("Raw JSON", false, JSON.stringify(reply, null, 2)),
    );
  });
  return el("div", {}, form, results);
}

/** @param {any} content */
function block(content) {
  if (content.type === "image" && /^image\/(png|jpeg|gif|webp)$/.test(content.mimeType)) {
    return el("img", { src: `data:${content.mimeType};base64,${content.data}`, alt: "The tool's image" });
  }
  return `${content.text ?? content.resource?.text ?? `[${content.type} ${content.uri ?? ""}]`}\n`;
}

/** @param {string} title @param {boolean} failed @param {...(Node | string)} content */
function panel(title, failed, ...content) {
  const text = el("pre", { tabindex: "0", class: failed ? "failed" : "" }, ...content);
  return el("section", { "aria-label": title }, el("div", { class: "row" }, el("h3", {}, title)), text);
}
