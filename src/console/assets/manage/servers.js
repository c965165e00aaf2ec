// The Servers page: the upstreams that a manager adds, changes and turns off.
import { TONES, lastErrorOf } from "../admin/upstreams.js";
import { button, el, fill, kept, quiet, setText, tightStack } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { poller } from "../lib/poll.js";
import { actionButton, badge, problemLine } from "../lib/widgets.js";
import { entriesListing } from "./listing.js";
import { SERVERS, openServerEditor } from "./server-editor.js";
import { openCatalog, openPasting } from "./sources.js";
import { askAdmin, storeEntry, tableOf } from "./store.js";

/** @typedef {import("./store.js").Entry} Entry */

/** @param {Entry} entry */
const placeOf = ({ url, openapi, command, args = [] }) => url ?? openapi ?? [command, ...args].join(" ");

/** A server's state, which is kept current in its row. */
function stateCell() {
  const state = badge("starting", "busy");
  const detail = quiet("p");
  return {
    node: tightStack(el("div", {}, state), detail),
    /** @param {any} status */
    show(status) {
      const tone = TONES[status.state] ?? "";
      state.className = `badge ${tone}`;
      setText(state, status.state);
      const lines = [
        tone === "bad" ? lastErrorOf(status) : counted(status.tools, "tool"),
        ...status.refused_hosts,
        ...status.withheld,
      ];
      setText(detail, lines.filter(Boolean).join(" "));
    },
  };
}

/** @type {import("../pages.js").MakePage} */
export function serversPage(page) {
  const problem = problemLine();
  /** @type {Map<string, ReturnType<stateCell>>} */
  const states = new Map();
  /** @param {{upstreams: any[]}} status */
  const showStates = ({ upstreams }) => upstreams.forEach((each) => kept(states, each.name, stateCell).show(each));
  const refreshStates = poller(page, problem, () => askAdmin("status"), showStates);
  /** @returns {Promise<unknown>} */
  const refresh = () => Promise.all([list.refresh(), refreshStates()]);

  /** @param {Entry} entry */
  const switchButton = (entry) => {
    const verb = entry.disabled ? "Enable" : "Disable";
    const table = { ...tableOf(entry), disabled: !entry.disabled };
    const change = () => storeEntry("upstreams", entry.name, table, entry).finally(refresh);
    return actionButton(verb, list.problem, change, { class: "small", "aria-label": `${verb} ${entry.name}` });
  };
  const list = entriesListing(SERVERS, {
    title: "All servers",
    columns: {
      "Address or program": (entry) => el("code", {}, placeOf(entry)),
      State(entry) {
        if (entry.problems && entry.origin === "store") return badge("not in force", "bad");
        return entry.disabled ? badge("disabled") : kept(states, entry.name, stateCell).node;
      },
    },
    onDeletion: "Its tools go away for everyone, and its stored secrets are lost.",
    actionsFor: (entry) => [entry.origin === "store" && switchButton(entry)],
    edit: (entry) => openServerEditor(() => {}, { entry }),
    onChange: refresh,
    waysToAdd: [
      button("Search the catalog", () => openCatalog(refresh), { class: "primary" }),
      button("Add a URL", () => openServerEditor(refresh, { draft: {} })),
      button("Add an OpenAPI document", () => openServerEditor(refresh, { draft: { openapi: undefined } })),
      button("Paste an editor's JSON", () => openPasting(refresh)),
    ],
  });
  fill(page, [el("h2", {}, "Servers"), problem, list.node]);
  return refresh;
}
