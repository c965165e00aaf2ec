// The Code page: an editor that runs a script and shows each of its calls, and the saved scripts.
import { storageKey } from "../lib/api.js";
import { button, el, fill, kept, quiet, stack } from "../lib/dom.js";
import { textOf } from "../lib/json.js";
import { menu } from "../lib/widgets.js";
import { openEditor } from "../manage/editor.js";
import { entriesListing } from "../manage/listing.js";
import { Client } from "./client.js";
import { requestForm } from "./request.js";

const DRAFT = storageKey("script");
const EXAMPLE = 'const found = await tools.find_tools({ query: "read a file" });\nreturn found;';
const NO_VIEW = 'To run a script here, you need a view with discovery = "code".';

/** @type {import("../manage/editor.js").Kind} */
const SCRIPTS = {
  kind: "scripts",
  noun: "script",
  nameHint: "The tool's name.",
  fields: [
    { key: "description", label: "Description", hint: "What a model is told of the tool." },
    { key: "code", label: "Code", form: "prose", hint: "The body of an async function, which has args and tools." },
    { key: "arguments", label: "Arguments", form: "json", hint: 'Such as {"id": {"type": "integer"}}.' },
    { key: "read_only", label: "Read-only", form: "flag", hint: "It can then call only read-only tools." },
  ],
};

/** @param {import("../lib/session.js").Session} session @param {((code: string) => void) | undefined} save */
function scriptEditor({ code_views: views, version }, save) {
  const view = menu(
    "View",
    views.map((name) => [name, name ? `View: ${name}` : "Everything"]),
  );
  view.hidden = views.length < 2;
  const code = el("textarea", {
    class: "code script",
    "aria-label": "Script",
    spellcheck: "false",
    autocapitalize: "off",
  });
  code.value = sessionStorage.getItem(DRAFT) ?? EXAMPLE;
  code.addEventListener("input", () => sessionStorage.setItem(DRAFT, code.value));
  const calls = el("ol", { class: "code calls", "aria-label": "Calls of the script", tabindex: "0" });
  /** @type {Map<string, Client>} */
  const clients = new Map();
  const request = requestForm({
    verb: "Run",
    method: "tools/call",
    client: () => kept(clients, view.value, () => new Client(view.value, version)),
    readParams: () => ({ name: "run_code", arguments: { code: code.value } }),
    fields: [view, code],
    actions: [save && button("Save as a tool", () => save(code.value))],
    onBegin: () => calls.replaceChildren(),
    onProgress: ({ message }) => calls.append(el("li", {}, textOf(message))),
    onEnd: () => clients.forEach((client) => client.rest()),
  });
  const about = quiet("p", "Write the body of an async function. tools.find_tools gives the tools' signatures.");
  return request.withShortcut(stack(about, request.form, calls, request.outcome));
}

/** @type {import("../pages.js").MakePage} */
export function codePage(page, session) {
  const saved = entriesListing(SCRIPTS, {
    title: "Saved scripts",
    columns: { Description: ({ description }) => description },
    onDeletion: "Its tool goes away for everyone.",
  });
  /** @param {string} code */
  const save = (code) => openEditor(SCRIPTS, saved.refresh, { draft: { code } });
  const canRun = session.code_views.length > 0;
  fill(page, [
    el("h2", {}, "Code"),
    canRun ? scriptEditor(session, session.manager ? save : undefined) : el("p", { class: "notice" }, NO_VIEW),
    session.manager && saved.node,
  ]);
  return () => session.manager && saved.refresh();
}
