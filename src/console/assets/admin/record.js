// One record of the Activity page: its row, and the dialog that it opens.
import { button, el } from "../lib/dom.js";
import { bytes, duration, moment } from "../lib/format.js";
import { isObject, pretty, toNumber } from "../lib/json.js";
import { linkTo } from "../lib/route.js";
import { badge, facts, openDialog, textBlock } from "../lib/widgets.js";
import { openInForm } from "../tools/page.js";

/** @param {any} record */
const subjectOf = (record) =>
  record.tool ?? record.prompt ?? record.uri ?? [record.event, record.source].join(" ").trim();

/** @param {any} record */
const durationOf = (record) => (record.duration_ms === null ? "" : duration(toNumber(record.duration_ms)));

/** @param {string} outcome */
function outcomeBadge(outcome) {
  if (outcome === "unknown") return badge("running or unknown", "busy");
  return badge(outcome.replaceAll("_", " "), ["ok", "input_required"].includes(outcome) ? "good" : "bad");
}

/** @param {any} record @param {boolean} isAudited */
export function recordRow(record, isAudited) {
  const open = button(subjectOf(record) || "(no name)", () => showRecord(record, isAudited), { class: "link" });
  return el(
    "tr",
    {},
    el("td", { class: "quiet" }, moment(record.time)),
    el("th", { scope: "row" }, open),
    el("td", {}, record.name ?? record.caller),
    el("td", {}, outcomeBadge(record.outcome)),
    el("td", { class: "quiet" }, durationOf(record)),
  );
}

/** @param {string} title @param {unknown} value @param {number | undefined} size @param {string} setting */
function valueSection(title, value, size, setting) {
  const content = value
    ? textBlock(pretty(value))
    : el("p", { class: "quiet" }, `Not kept. Set ${setting} = true to keep them.`);
  const heading = el(
    "div",
    { class: "row" },
    el("h3", {}, title),
    size !== undefined && el("span", { class: "quiet" }, bytes(size)),
  );
  return el("section", { class: "stack tight", "aria-label": title }, heading, content);
}

/** @param {any} record @param {boolean} isAudited */
function showRecord(record, isAudited) {
  const details = facts([
    ["Time", new Date(record.time).toLocaleString()],
    ["Caller", [record.name, record.caller].filter(Boolean).join(", ")],
    ["From", [record.address, record.client].filter(Boolean).join(", ")],
    ["View", record.view],
    ["Source", record.source],
    ["Deciding rule", record.rule],
    ["Rules applied", record.rules?.join(", ")],
    ["Confirmed", record.confirmed === undefined ? "" : record.confirmed ? "Yes" : "No"],
    ["Reason", record.reason],
    ["Request id", record.request_id],
    ["Trace id", record.trace_id],
  ]);
  const page = ["tool", "prompt", "uri"].find((key) => record[key])?.replace("uri", "resource");
  const load = () => {
    dialog.close();
    openInForm(
      linkTo(`${page}s`, subjectOf(record), record.view ?? ""),
      isObject(record.arguments) ? record.arguments : {},
    );
  };
  const isChanged = /\(redacted\)|\(hidden\)|"\$cut"/.test(JSON.stringify(record.arguments ?? null));
  const actions = [
    page && button(record.arguments ? "Load into its form" : "Open its form", load, { class: "primary" }),
    button("Close", () => dialog.close()),
  ];
  const dialog = openDialog(
    subjectOf(record),
    el("div", { class: "row" }, outcomeBadge(record.outcome), el("span", { class: "quiet" }, durationOf(record))),
    details,
    page &&
      page !== "resource" &&
      valueSection(
        "Arguments",
        record.arguments,
        record.arguments_bytes,
        isAudited ? "audit.arguments" : "audit.enabled",
      ),
    page &&
      (record.result_bytes || !isAudited) &&
      valueSection("Result", record.result, record.result_bytes, "audit.results"),
    isChanged &&
      el("p", { class: "notice" }, "Some arguments were redacted or cut. Enter them again before you run the call."),
    el("div", { class: "row" }, ...actions),
  );
}
