// One tool, resource or prompt: what it is, its form, and the buttons that run and stop it.
import { argumentsEditor } from "../form/editor.js";
import { Refusal, serverUrl, token } from "../lib/api.js";
import { button, el, fill, messageOf, row, stack, tightStack } from "../lib/dom.js";
import { bytes, shellQuoted } from "../lib/format.js";
import { isSame, pretty, textOf } from "../lib/json.js";
import { prose } from "../lib/markdown.js";
import { badge, copyButton, foldout, textBlock } from "../lib/widgets.js";
import { sizeOf } from "./kinds.js";
import { outcomePanel } from "./outcome.js";

/** Run stays off for at least this long, so that a bouncing key or finger makes one call. */
const SHORTEST_RUN_MS = 300;

/** @param {import("./kinds.js").Kind} kind @param {any} item */
function introduction(kind, item) {
  const name = kind.nameOf(item);
  const title = textOf(item.title ?? item.annotations?.title ?? item.name ?? name);
  const hints = item.annotations ?? {};
  const marks = [
    title !== name && el("code", {}, name),
    hints.readOnlyHint === true && badge("read-only", "good"),
    hints.readOnlyHint !== true && hints.destructiveHint === true && badge("destructive", "bad"),
    item.mimeType && badge(textOf(item.mimeType)),
  ];
  return [
    row(el("h2", { tabindex: "-1" }, title), ...marks),
    item.description && prose(textOf(item.description)),
    foldout(`Schema and definition, ${bytes(sizeOf(item))}`, () => textBlock(pretty(item), "definition.json")),
  ];
}

/** @param {string} view @param {string} method @param {object} params */
function curlCommand(view, method, params) {
  const headers = ["Content-Type: application/json", ...(token() ? [`Authorization: Bearer ${token()}`] : [])];
  const options = headers.map((header) => `-H ${shellQuoted(header)}`).join(" ");
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
  return `curl ${shellQuoted(serverUrl("mcp", view))} ${options} -d ${shellQuoted(body)}`;
}

/**
 * @param {import("./catalog.js").Catalog} catalog
 * @param {any} item
 * @param {() => void} onStateChange
 */
export function runner({ client, kind }, item, onStateChange) {
  let editor = argumentsEditor(kind.schemaOf(item));
  /** @type {AbortController | undefined} */
  let running;
  const outcome = outcomePanel(client.view);
  const about = tightStack(...introduction(kind, item));
  const run = el("button", { class: "primary" }, kind.verb);
  const stop = button("Stop", () => running?.abort(), { disabled: true });
  const readParams = () => {
    const values = editor.read();
    return values && kind.paramsOf(item, values);
  };
  const readCommand = () => {
    const params = readParams();
    return params && curlCommand(client.view, kind.method, params);
  };
  const curl = copyButton("Copy as curl", readCommand, { title: "The command holds your token" });
  const hint = el("span", { class: "quiet keys" }, "Ctrl+Enter");
  const pinNotice = el("p", { class: "notice", hidden: true });
  const form = el("form", { class: "stack", novalidate: true }, pinNotice, editor.node, row(run, stop, curl, hint));

  /** @param {AbortController | undefined} now */
  const setRunning = (now) => {
    running = now;
    stop.disabled = !now;
    onStateChange();
  };
  /** @param {object} params */
  const send = async (params) => {
    const call = new AbortController();
    setRunning(call);
    outcome.begin();
    try {
      outcome.showReply(
        await client.request(kind.method, params, { signal: call.signal, onProgress: outcome.showProgress }),
      );
    } catch (error) {
      const wasRefused = error instanceof Refusal && error.status < 500;
      if (call.signal.aborted) outcome.showStopped();
      else outcome.showNoReply(`${messageOf(error)} ${wasRefused ? "Nothing was run." : "The call may have run."}`);
    }
    setRunning(undefined);
  };

  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const isShortcut = event.ctrlKey || event.metaKey;
    if (isShortcut || (event.repeat && !(event.target instanceof HTMLTextAreaElement))) event.preventDefault();
    if (isShortcut && !event.repeat) form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const params = !run.ariaDisabled && readParams();
    if (!params) return;
    // A button that is really disabled would drop the focus.
    run.ariaDisabled = "true";
    await Promise.all([send(params), new Promise((resolve) => setTimeout(resolve, SHORTEST_RUN_MS))]);
    run.ariaDisabled = null;
  });

  return {
    node: stack(about, form, outcome.node),
    isRunning: () => Boolean(running),
    /** @param {import("../admin/record.js").Recorded} recorded */
    load({ values, gaps, ownPins }) {
      editor.load({ values, gaps });
      pinNotice.textContent = `A rule sets ${ownPins.join(", ")} for you, whatever the record has there.`;
      pinNotice.hidden = ownPins.length === 0;
    },
    /** Takes a new definition, and keeps what was typed. @param {any} latest */
    redefine(latest) {
      if (isSame(latest, item)) return;
      if (!isSame(kind.schemaOf(latest), kind.schemaOf(item))) {
        const before = editor;
        const draft = before.draft();
        // The new fields could not hold what is being typed, so the old ones stay for now.
        if (!draft) return;
        editor = argumentsEditor(kind.schemaOf(latest));
        editor.load(draft);
        before.node.replaceWith(editor.node);
      }
      item = latest;
      fill(about, introduction(kind, item));
    },
  };
}
