// A titled table that can be searched, and the one for the entries of a kind.
import { button, el, fill, messageOf, quiet, row, setText, tightStack } from "../lib/dom.js";
import { actionButton, badge, openDialog, problemLine } from "../lib/widgets.js";
import { openEditor, showEntryOfTheFile } from "./editor.js";
import { deleteEntry, listEntries } from "./store.js";

/** @typedef {import("./store.js").Entry} Entry */
/** @typedef {import("../lib/dom.js").Child} Child */

const MAX_ROWS = 100;
/** A shorter table has no search field. */
const MANY_ROWS = 10;

/**
 * @template Item
 * @param {string} title
 * @param {string[]} columns
 * @param {(item: Item) => Child[]} cellsOf
 * @param {Child[]} [actions]
 */
export function listing(title, columns, cellsOf, actions = []) {
  const search = el("input", { type: "search", "aria-label": `Search ${title}`, placeholder: "Search", hidden: true });
  const body = el("tbody");
  const head = el("thead", {}, el("tr", {}, ...columns.map((column) => el("th", { scope: "col" }, column))));
  const table = el("table", { class: "records", "aria-label": title, hidden: true }, head, body);
  const summary = quiet("p");
  const problem = problemLine();
  /** @type {Item[]} */
  let items = [];
  let drawn = "";

  /** @param {Item} item */
  const rowOf = (item) => {
    const [first, ...others] = cellsOf(item);
    // A phone shows no headings, so there a bare text is given its column's name.
    const cells = others.map((cell, at) =>
      el("td", cell && typeof cell === "string" ? { "data-column": columns[at + 1] } : {}, cell),
    );
    return el("tr", {}, el("th", { scope: "row" }, first), ...cells);
  };
  const draw = () => {
    const wanted = search.value.trim().toLowerCase();
    const found = wanted ? items.filter((item) => JSON.stringify(item).toLowerCase().includes(wanted)) : items;
    fill(body, found.slice(0, MAX_ROWS).map(rowOf));
    table.hidden = found.length === 0;
    search.hidden = items.length < MANY_ROWS && !wanted;
    const cut = `These are the first ${MAX_ROWS} of ${found.length.toLocaleString()}. Search for the others.`;
    setText(summary, found.length === 0 ? "None." : found.length > MAX_ROWS ? cut : "");
  };
  search.addEventListener("input", draw);
  const top = el("div", { class: "row spread" }, el("h3", {}, title), row(...actions));
  return {
    node: el("section", { class: "stack tight", "aria-label": title }, top, problem, search, table, summary),
    problem,
    /** Rows are made anew only after a change, and the focus is then put back. @param {Item[]} latest @param {unknown} [more] What else the cells show. */
    show(latest, more) {
      const state = JSON.stringify([latest, more]);
      if (state === drawn) return;
      drawn = state;
      items = latest;
      const nameOf = (/** @type {Element | null} */ node) => node?.ariaLabel ?? node?.textContent;
      const focused = body.contains(document.activeElement) && nameOf(document.activeElement);
      draw();
      if (focused) [...body.querySelectorAll("button")].find((node) => nameOf(node) === focused)?.focus();
    },
  };
}

/**
 * A small button that asks before it does its work.
 * @param {string} verb
 * @param {string} name
 * @param {string} consequence
 * @param {() => Promise<unknown>} work
 */
export function confirmedButton(verb, name, consequence, work) {
  const ask = () => {
    const problem = problemLine();
    const go = () => work().then(() => dialog.close());
    const dialog = openDialog(
      `${verb} ${name}?`,
      el("p", {}, consequence),
      problem,
      row(
        actionButton(verb, problem, go, { class: "primary" }),
        button("Cancel", () => dialog.close()),
      ),
    );
  };
  return button(verb, ask, { class: "small", "aria-label": `${verb} ${name}` });
}

/**
 * @typedef {object} Section
 * @property {string} title
 * @property {Record<string, (entry: Entry) => Child>} columns
 * @property {string} onDeletion What follows when one is deleted.
 * @property {(entry: Entry) => Child[]} [actionsFor] The further buttons of an entry.
 * @property {(entry: Entry) => {dialog: HTMLDialogElement}} [edit] It replaces the plain editor.
 * @property {Child[]} [waysToAdd] They replace the plain button.
 * @property {() => unknown} [alsoShows] What its cells show beside the entries.
 * @property {() => Promise<unknown>} [onChange] It reads again all that a change bears on, this listing too.
 */

/** @param {import("./editor.js").Kind} kind @param {Section} section */
export function entriesListing(kind, { title, columns, onDeletion, actionsFor, edit, waysToAdd, alsoShows, onChange }) {
  /** Why the entries could last not be read. The message of a failed action outlasts a new reading. */
  let unread = "";
  const refresh = async () => {
    try {
      list.show(await listEntries(kind.kind), alsoShows?.());
      if (list.problem.textContent === unread) setText(list.problem, "");
    } catch (error) {
      unread = messageOf(error);
      setText(list.problem, unread);
    }
  };
  const changed = onChange ?? refresh;
  /** @param {Entry} entry */
  const open = (entry) => {
    if (entry.origin === "file") return showEntryOfTheFile(entry);
    // An entry that was not saved may have been changed by somebody else meanwhile.
    const { dialog } = edit ? edit(entry) : openEditor(kind, () => {}, { entry });
    return dialog.addEventListener("close", changed);
  };
  /** @param {Entry} entry */
  const cellsOf = (entry) => {
    const remove = () => deleteEntry(kind.kind, entry).finally(changed);
    const isStored = entry.origin === "store";
    return [
      tightStack(
        button(entry.name, () => open(entry), { class: "link" }),
        el("p", { class: "problem quiet" }, entry.problems?.join("\n")),
      ),
      ...Object.values(columns).map((cell) => cell(entry)),
      row(
        ...(actionsFor?.(entry) ?? []),
        isStored ? confirmedButton("Delete", entry.name, onDeletion, remove) : badge("in the file, read-only"),
      ),
    ];
  };
  const add = button(`Add a ${kind.noun}`, () => openEditor(kind, changed, {}));
  const list = listing(title, ["Name", ...Object.keys(columns), "Actions"], cellsOf, waysToAdd ?? [add]);
  return { node: list.node, problem: list.problem, refresh };
}
