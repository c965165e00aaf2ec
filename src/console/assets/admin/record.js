// One record of the Activity page: its row, and the dialog that it opens.
import { findGaps } from "../form/gaps.js";
import { ask } from "../lib/api.js";
import { button, el, quiet, row } from "../lib/dom.js";
import { bytes, duration, moment } from "../lib/format.js";
import { isObject, pretty, textOf, toNumber } from "../lib/json.js";
import { linkTo } from "../lib/route.js";
import { actionButton, badge, facts, openDialog, problemLine, textBlock } from "../lib/widgets.js";
import { openInForm } from "../tools/page.js";

const PREVIEW_CHARS = 160;
const CHARS_BEFORE_A_MATCH = 20;

/** A call for a form. A rule sets the `ownPins` for this user. @typedef {import("../form/editor.js").Draft & {ownPins: string[]}} Recorded */

/** @param {any} record */
const argumentsOf = (record) => (isObject(record.arguments) ? record.arguments : {});

/** Opens a call in its form. A record has a tool's name in the catalog, and its view may have another. @param {any} record @param {string} page */
async function openRecorded(record, page) {
  /** @param {string | undefined} view */
  const lookIn = async (view) => {
    const found = record.tool && (await ask("api/tool", { tool: record.tool, view }));
    return found && { ...found, view };
  };
  const tool = (await lookIn(record.view)) ?? (await lookIn(undefined));
  /** @type {string[]} */
  const ownPins = tool?.pins ?? [];
  const settable = Object.entries(argumentsOf(record)).filter(([name]) => !ownPins.includes(name));
  const link = linkTo(page, tool?.definition.name ?? subjectOf(record), (tool ?? record).view ?? "");
  openInForm(link, { ...findGaps(Object.fromEntries(settable), record.pinned ?? []), ownPins });
}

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

/** The start of a call's arguments, or else the place that has the text which was searched for. @param {any} record @param {string} wanted */
function previewOf(record, wanted) {
  const members = Object.entries(argumentsOf(record)).map(([name, value]) => `${name}: ${textOf(value)}`);
  const text = (record.changes ?? members).join(", ");
  const place = wanted ? text.toLowerCase().indexOf(wanted.toLowerCase()) : -1;
  if (place < 0) return [text.slice(0, PREVIEW_CHARS)];
  const start = Math.max(0, place - CHARS_BEFORE_A_MATCH);
  const end = place + wanted.length;
  const before = (start > 0 ? "…" : "") + text.slice(start, place);
  return [before, el("mark", {}, text.slice(place, end)), text.slice(end, end + PREVIEW_CHARS)];
}

/** A confirmation that has no answer was cut off, or could not be asked for. @param {any} record */
function confirmationOf({ confirmed, rule, outcome }) {
  if (confirmed !== undefined) return confirmed ? "Yes" : "No";
  return rule && ["cancelled", "not_confirmed"].includes(outcome) ? "Not answered" : "";
}

/** @param {any} record @param {boolean} isAudited @param {string} wanted */
export function recordRow(record, isAudited, wanted) {
  const open = button(subjectOf(record) || "(no name)", () => showRecord(record, isAudited), { class: "link" });
  return el(
    "tr",
    {},
    quiet("td", moment(record.time)),
    el("th", { scope: "row" }, open),
    el("td", {}, record.name ?? record.caller),
    el("td", {}, outcomeBadge(record.outcome)),
    quiet("td", durationOf(record)),
    el("td", { class: "preview code" }, ...previewOf(record, wanted)),
  );
}

/** @param {string} title @param {unknown} value @param {number | undefined} size @param {string} setting */
function valueSection(title, value, size, setting) {
  const content = value ? textBlock(pretty(value)) : quiet("p", `Not kept. Set ${setting} = true to keep them.`);
  const heading = row(el("h3", {}, title), size !== undefined && quiet("span", bytes(size)));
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
    ["Pinned", record.pinned?.join(", ")],
    ["Confirmed", confirmationOf(record)],
    ["Request for approval", record.approval],
    ["Approved by", record.approved_by?.join(", ")],
    [
      "Masked",
      Object.entries(record.masked ?? {})
        .map(([kind, count]) => `${count} × ${kind}`)
        .join(", "),
    ],
    ["Changes", record.changes?.join(", ")],
    ["Reason", record.reason],
    ["Script's record", record.parent],
    ["Request id", record.request_id],
    ["Trace id", record.trace_id],
  ]);
  const page = ["tool", "prompt", "uri"].find((key) => record[key])?.replace("uri", "resource");
  const problem = problemLine();
  const load = () => openRecorded(record, `${page}s`).then(() => dialog.close());
  const label = record.arguments ? "Load into its form" : "Open its form";
  const isChanged = findGaps(argumentsOf(record), record.pinned ?? []).gaps.length > 0;
  const actions = [
    page && actionButton(label, problem, load, { class: "primary" }),
    button("Close", () => dialog.close()),
  ];
  const dialog = openDialog(
    subjectOf(record),
    row(outcomeBadge(record.outcome), quiet("span", durationOf(record))),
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
    record.before && valueSection("Before", record.before, undefined, ""),
    record.after && valueSection("After", record.after, undefined, ""),
    isChanged &&
      el("p", { class: "notice" }, "Some arguments were redacted, cut or pinned. The form asks for them again."),
    problem,
    row(...actions),
  );
}
