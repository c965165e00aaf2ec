// One tool, resource or prompt: what it is, and its form.
import { argumentsEditor } from "../form/editor.js";
import { serverUrl, token } from "../lib/api.js";
import { el, fill, row, stack, tightStack } from "../lib/dom.js";
import { bytes, shellQuoted } from "../lib/format.js";
import { isSame, pretty, textOf } from "../lib/json.js";
import { prose } from "../lib/markdown.js";
import { badge, copyButton, foldout, textBlock } from "../lib/widgets.js";
import { sizeOf } from "./kinds.js";
import { requestForm } from "./request.js";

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
  const about = tightStack(...introduction(kind, item));
  const readParams = () => {
    const values = editor.read();
    return values && kind.paramsOf(item, values);
  };
  const readCommand = () => {
    const params = readParams();
    return params && curlCommand(client.view, kind.method, params);
  };
  const pinNotice = el("p", { class: "notice", hidden: true });
  const request = requestForm({
    verb: kind.verb,
    method: kind.method,
    client: () => client,
    readParams,
    fields: [pinNotice, editor.node],
    actions: [copyButton("Copy as curl", readCommand, { title: "The command holds your token" })],
    onBegin: onStateChange,
    onEnd: onStateChange,
  });

  return {
    node: request.withShortcut(stack(about, request.form, request.outcome)),
    isRunning: request.isRunning,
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
