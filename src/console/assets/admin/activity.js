// The Activity page: calls as they happen, with their totals.
import { ask } from "../lib/api.js";
import { arrange, button, card, el, fill, quiet, row, setEnabled, setText } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { toNumber } from "../lib/json.js";
import { poller } from "../lib/poll.js";
import { problemLine } from "../lib/widgets.js";
import { charts, ranking } from "./chart.js";
import { activityFilters } from "./filters.js";
import { recordRow } from "./record.js";

const PAGE_SIZE = 50;
const AUDIT_IS_OFF =
  "The audit is off, so these are only this process's last 1,000 tool calls, without their arguments. " +
  "To keep every call with its arguments and rules, set audit.enabled = true and reload the settings.";

/** @param {any} sum */
const withPlainMean = (sum) => ({ ...sum, name: sum.name ?? sum.tool ?? sum.caller, mean_ms: toNumber(sum.mean_ms) });

/** @param {(field: "call" | "caller", name: string) => void} filterBy */
function totalsPanel(filterBy) {
  const overTime = el("div", { class: "cards" });
  const lists = /** @type {const} */ (["tool", "caller"]).map((field) => ({ field, node: el("div"), shown: "" }));
  const cards = lists.map(({ field, node }) => {
    const title = `Busiest ${field}s`;
    return card(title, quiet("h3", title), node);
  });
  /** @param {any} totals */
  const show = (totals) => {
    if (!totals) return;
    fill(overTime, charts(totals.steps.map(withPlainMean)));
    for (const list of lists) {
      const sums = totals[`${list.field}s`].map(withPlainMean);
      if (list.shown === JSON.stringify(sums)) continue;
      list.shown = JSON.stringify(sums);
      fill(list.node, [ranking(sums, (name) => filterBy(list.field === "tool" ? "call" : "caller", name))]);
    }
  };
  return { node: el("div", { class: "stack" }, overTime, el("div", { class: "cards" }, ...cards)), show };
}

/**
 * Reads one page. A search of many records answers in parts, of which each says how far back it has got.
 * @param {Record<string, string>} query
 * @param {AbortSignal} signal
 * @param {(found: any) => void} onPart
 */
async function readPage(query, signal, onPart) {
  const records = [];
  for (let { before } = query; ;) {
    const search = new URLSearchParams({ ...query, before, limit: String(PAGE_SIZE - records.length) });
    const { audited, page } = await ask(`api/activity?${search}`, undefined, { signal });
    records.push(...page.records);
    const found = { ...page, audited, records, tookParts: before !== query.before };
    if (!page.searched_to) return found;
    onPart(found);
    before = page.next;
  }
}

/** @type {import("../pages.js").MakePage} */
export function activityPage(page) {
  const filters = activityFilters();
  const notice = el("p", { class: "notice" });
  const problem = problemLine();
  const rows = el("tbody");
  const titles = ["Time", "Call", "Caller", "Outcome", "Took", "Arguments"];
  const head = el("thead", {}, el("tr", {}, ...titles.map((title) => el("th", { scope: "col" }, title))));
  const table = el("table", { class: "records calls", "aria-label": "Calls" }, head, rows);
  const state = el("span", { class: "quiet", role: "status" });
  /** Where each page after the newest one begins. @type {string[]} */
  let cursors = [];
  let next = "";
  /** @type {Map<string, HTMLElement>} */
  let shown = new Map();
  /** A search that took long is not made again and again. @type {any} */
  let longSearch;

  /** @param {any} found */
  const stateOf = ({ records, searched_to: searchedTo }) => {
    if (searchedTo) return `Searching… So far back to ${moment(searchedTo)}.`;
    if (longSearch) return `${records.length === 0 ? "No calls match. " : ""}Searched at ${moment(longSearch.time)}.`;
    if (records.length === 0) return "No calls match in this period.";
    return cursors.length > 0 ? `Page ${cursors.length + 1}` : "New calls appear by themselves.";
  };
  /** @param {any} found */
  const showRecords = (found) => {
    const { contains } = filters.query();
    const before = shown;
    shown = new Map();
    for (const record of found.records) {
      const key = `${record.id} ${record.outcome} ${contains}`;
      shown.set(key, before.get(key) ?? recordRow(record, found.audited, contains));
    }
    arrange(rows, [...shown.values()]);
    next = found.next;
    setEnabled(older, next && !found.searched_to);
    setEnabled(newer, cursors.length > 0);
    table.hidden = found.records.length === 0;
    setText(notice, found.audited ? "" : AUDIT_IS_OFF);
    setText(state, stateOf(found));
  };
  /** @param {AbortSignal} signal */
  const loadRecords = async (signal) => {
    const found =
      longSearch ?? (await readPage({ ...filters.query(), before: cursors.at(-1) ?? "" }, signal, showRecords));
    if (found.tookParts && !signal.aborted) longSearch ??= { ...found, time: Date.now() };
    return found;
  };
  const refreshRecords = poller(page, problem, loadRecords, showRecords, { patience: 600_000 });
  /** @param {string[]} wanted */
  const turnTo = (wanted) => {
    cursors = wanted;
    longSearch = undefined;
    setEnabled(older, false);
    const address = filters.inAddress();
    for (const cursor of cursors) address.append("before", cursor);
    if (page.checkVisibility()) history.replaceState(null, "", `#activity?${address}`);
    refreshRecords();
  };
  const newer = button("Newer", () => turnTo(cursors.slice(0, -1)), { "aria-disabled": "true" });
  const older = button("Older", () => turnTo([...cursors, next]), { "aria-disabled": "true" });

  const totals = totalsPanel((field, name) => {
    filters.inputs[field].value = `"${name}"`;
    refresh([]);
  });
  const loadTotals = async () =>
    !totals.node.hidden && ask(`api/activity/totals?${new URLSearchParams(filters.query())}`);
  const totalsProblem = problemLine();
  const refreshTotals = poller(page, totalsProblem, loadTotals, totals.show);
  /** @param {string[]} wanted */
  const refresh = (wanted) => {
    // The totals know nothing of arguments.
    totals.node.hidden = Boolean(filters.query().contains);
    turnTo(wanted);
    refreshTotals();
  };
  let typing = 0;
  filters.node.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => refresh([]), 250);
  });

  fill(page, [
    el("h2", {}, "Activity"),
    notice,
    filters.node,
    problem,
    totalsProblem,
    totals.node,
    table,
    row(newer, older, state),
  ]);
  return ({ query }) => {
    filters.write(query);
    refresh(query.getAll("before"));
  };
}
