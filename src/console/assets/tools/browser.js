// One kind in one view: its list, and the runner of the entry that is chosen.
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
  /** Arguments that wait for the chosen entry's form. @type {Recorded | undefined} */
  let toLoad;

  const chosenItem = () => {
    const listed = catalog.entries.find((entry) => entry.name === chosen)?.item;
    // A resource can be read without being listed.
    return listed ?? (page === "resources" && chosen && catalog.isSettled ? { uri: chosen } : undefined);
  };
  const whyNone = () => {
    if (!chosen) return catalog.entries.length > 0 ? `Choose a ${kind.noun} from the list.` : "";
    if (!catalog.isSettled) return catalog.problem ? "" : `Looking for ${chosen}…`;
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
    if (!current || !toLoad) return;
    current.load(toLoad);
    toLoad = undefined;
  };
  catalog.addEventListener("change", show);

  return {
    catalog,
    list: list.node,
    detail,
    /** @param {string} name @param {Recorded} [recorded] */
    choose(name, recorded) {
      chosen = name;
      toLoad = recorded;
      show();
      detail.querySelector("h2")?.focus();
    },
  };
}
