// One kind in one view: its list, and the runner of the entry that is chosen.
import { ask } from "../lib/api.js";
import { arrange, button, el, kept, row, setText } from "../lib/dom.js";
import { problemLine } from "../lib/widgets.js";
import { Catalog } from "./catalog.js";
import { KINDS } from "./kinds.js";
import { entryList } from "./list.js";
import { runner } from "./runner.js";

/** @typedef {import("../admin/record.js").Recorded} Recorded */

/** @param {import("./client.js").Client} client @param {string} page */
export function kindBrowser(client, page) {
  const kind = KINDS[page];
  const catalog = new Catalog(client, kind);
  /** They are kept, so that a call and what was typed outlive a look at another entry. @type {Map<string, ReturnType<runner>>} */
  const runners = new Map();
  const list = entryList(catalog, page, (name) => runners.get(name)?.isRunning() ?? false);
  const problem = problemLine();
  const retry = button("Try again", () => catalog.refresh());
  const trouble = row(problem, retry);
  const notice = el("p", { class: "notice", role: "status" });
  const detail = el("div", { class: "stack detail" });
  let chosen = "";
  /** The chosen entry takes the focus when it appears, unless the user has begun to type elsewhere. */
  let wantsFocus = false;
  /** Arguments that wait for the chosen entry's form. @type {Recorded | undefined} */
  let toLoad;

  /** A search or code view has more tools than it lists. It holds `null` for one that it has not. @type {Map<string, any>} */
  const unlisted = new Map();
  const listedItem = () => catalog.entries.find((entry) => entry.name === chosen)?.item;
  const lookUp = async () => {
    const name = chosen;
    if (page !== "tools" || !name || !catalog.isSettled || listedItem()) return;
    const found = await ask("api/tool", { tool: name, view: client.view || undefined }).catch(() => null);
    unlisted.set(name, found?.definition.name === name ? found.definition : null);
    show();
  };
  const chosenItem = () => {
    // A resource can be read without being listed.
    const resource = page === "resources" && chosen && catalog.isSettled ? { uri: chosen } : undefined;
    return listedItem() ?? unlisted.get(chosen) ?? resource;
  };
  const whyNone = () => {
    if (!chosen) return catalog.entries.length > 0 ? `Choose a ${kind.noun} from the list.` : "";
    const [, prefix] = /^(.+__)connect$/.exec(chosen) ?? [];
    if (prefix && catalog.entries.some((entry) => entry.name.startsWith(prefix))) {
      return "Your account is connected, and its tools are now in the list.";
    }
    const isKnown = catalog.isSettled && (page !== "tools" || unlisted.has(chosen));
    if (!isKnown) return catalog.problem ? "" : `Looking for ${chosen}…`;
    return `There is no ${kind.noun} named “${chosen}” here. Its upstream may be down, or your token or this view may not allow it.`;
  };
  const show = () => {
    const item = chosenItem();
    const showList = () => list.show(chosen);
    if (item) kept(runners, chosen, () => runner(catalog, item, showList));
    const current = runners.get(chosen);
    if (item) current?.redefine(item);
    setText(problem, catalog.problem);
    setText(notice, item ? "" : whyNone());
    trouble.hidden = !catalog.problem;
    arrange(detail, current ? [trouble, notice, current.node] : [trouble, notice]);
    list.show(chosen);
    if (current && wantsFocus && !document.activeElement?.matches("input, textarea, select")) {
      detail.querySelector("h2")?.focus();
    }
    wantsFocus &&= !current;
    if (!current || !toLoad) return;
    current.load(toLoad);
    toLoad = undefined;
  };
  catalog.addEventListener("change", show);
  catalog.addEventListener("change", lookUp);

  return {
    catalog,
    list: list.node,
    detail,
    /** @param {string} name @param {Recorded} [recorded] */
    choose(name, recorded) {
      chosen = name;
      toLoad = recorded;
      wantsFocus = true;
      show();
      lookUp();
      detail.querySelector("h2")?.focus();
    },
  };
}
