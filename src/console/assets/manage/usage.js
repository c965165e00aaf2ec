// The Usage page: what the tools cost a model, which nobody uses, and who is near their quota.
import { el, fill, quiet, setText } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { poller } from "../lib/poll.js";
import { menu, problemLine } from "../lib/widgets.js";
import { listing } from "./listing.js";
import { askAdmin } from "./store.js";

const AUDIT_IS_OFF = "The audit is off, so no call is counted. Set audit.enabled = true, and reload the settings.";
const PERIODS = { "30d": "Last 30 days", "7d": "Last 7 days", "1d": "Last day" };

/** @param {number | null} count */
const figure = (count) => count?.toLocaleString() ?? "";

/** @type {import("../pages.js").MakePage} */
export function usagePage(page) {
  const period = menu("Period", Object.entries(PERIODS));
  const problem = problemLine();
  const notice = el("p", { class: "notice" });
  const quotas = listing("Near their quota", ["Caller", "Calls today"], (/** @type {any} */ quota) => [
    quota.name ?? quota.caller,
    `${figure(quota.calls_today)} of ${figure(quota.per_day)}`,
  ]);
  const used = listing(
    "Tools in use",
    ["Tool", "Calls", "Errors", "Tokens of its definition", "Tokens of a mean result"],
    (/** @type {any} */ tool) => [
      tool.tool,
      ...[tool.calls, tool.errors, tool.definition_tokens, tool.mean_result_tokens].map(figure),
    ],
  );
  const unused = listing("Unused tools", ["Tool", "Tokens of its definition"], (/** @type {any} */ tool) => [
    tool.tool,
    figure(tool.definition_tokens),
  ]);
  const callers = listing("Callers", ["Caller", "Calls", "Errors", "Results"], (/** @type {any} */ caller) => [
    caller.name ?? caller.caller,
    figure(caller.calls),
    figure(caller.errors),
    bytes(caller.result_bytes),
  ]);
  /** @param {{audited: boolean, tools: any[], callers: any[], near_quota: any[]}} report */
  const show = (report) => {
    setText(notice, report.audited ? "" : AUDIT_IS_OFF);
    quotas.show(report.near_quota);
    used.show(report.tools.filter((tool) => tool.calls > 0 || !report.audited));
    unused.show(report.tools.filter((tool) => tool.calls === 0));
    unused.node.hidden = !report.audited;
    callers.show(report.callers);
  };
  const refresh = poller(page, problem, () => askAdmin(`usage?since=${period.value}`), show, { shortestPause: 60_000 });
  period.addEventListener("change", refresh);
  fill(page, [
    el("h2", {}, "Usage"),
    el("div", { class: "filters" }, period),
    quiet("p", "Tokens are estimates, at four bytes each. A model reads every listed definition in every turn."),
    notice,
    problem,
    ...[quotas, used, unused, callers].map((list) => list.node),
  ]);
  return refresh;
}
