// The Approvals page: the calls that wait for this person's decision.
import { arrange, card, el, fill, kept, quiet, row, setText, stack } from "../lib/dom.js";
import { counted, moment } from "../lib/format.js";
import { isObject } from "../lib/json.js";
import { poller } from "../lib/poll.js";
import { actionButton, problemLine } from "../lib/widgets.js";
import { askAdmin } from "../manage/store.js";

/** All that hides, turns the text around or poses as a space. A line feed and a tab are shown as they are. */
const INVISIBLE = /((?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;
const OUTCOMES = {
  approved: "is approved. It runs once, when its caller waits or makes it again.",
  waiting: "has your approval, and still waits for another rule's approver.",
  rejected: "is rejected.",
};

/** Spells out each invisible character, in a mark that no text can imitate. @param {string} text */
function madePlain(text) {
  /** @param {string} character */
  const codeOf = (character) => `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
  return text.split(INVISIBLE).map((part, index) => (index % 2 ? el("mark", {}, codeOf(part)) : part));
}

/** Nothing is cut or scrolled out of sight, since the approval is for all of it. @param {[string, unknown]} argument */
function argumentBlock([name, value]) {
  const isText = typeof value === "string";
  const text = isText ? value : JSON.stringify(value, null, 2);
  const lines = text.split("\n").length;
  const about = isText && `text, ${counted([...text].length, "character")}${lines > 1 ? ` on ${lines} lines` : ""}`;
  return el(
    "div",
    { class: "field" },
    row(el("span", { class: "name" }, ...madePlain(name)), quiet("span", about)),
    el("pre", { class: "whole" }, ...madePlain(text)),
  );
}

/** @param {any} request @param {(sentence: string) => Promise<void>} onDecided */
function requestCard(request, onDecided) {
  const { id, tool, caller, name, because, rules, approved_by: approvedBy } = request;
  const problem = problemLine();
  const reason = el("input", {
    "aria-label": "Reason",
    placeholder: "Reason, which the model is told",
    maxlength: "1000",
  });
  /** @param {string} decision */
  const decide = (decision) => async () => {
    /** @type {{state: keyof typeof OUTCOMES}} */
    const { state } = await askAdmin(`approvals/${id}`, { decision, reason: reason.value });
    await onDecided(`The call of ${tool} by ${name ?? caller} ${OUTCOMES[state]}`);
  };
  const given = Object.entries(isObject(request.arguments) ? request.arguments : {});
  return card(
    `${tool} by ${name ?? caller}`,
    el("h3", {}, tool),
    el("p", {}, "Called by ", el("strong", {}, name ?? caller), name && quiet("span", ` (${caller})`)),
    quiet("p", `Asked ${moment(request.created_at)} · expires ${moment(request.expires_at)} · ${rules.join(", ")}`),
    because && el("p", { class: "notice" }, `It waits since ${because}.`),
    approvedBy.length > 0 && quiet("p", `Approved so far by ${approvedBy.join(", ")}.`),
    ...given.map(argumentBlock),
    given.length === 0 && quiet("p", "It has no arguments."),
    reason,
    problem,
    el(
      "div",
      { class: "row choices" },
      actionButton("Approve", problem, decide("approve"), { class: "primary" }),
      actionButton("Reject", problem, decide("reject")),
    ),
  );
}

/** @type {import("../pages.js").MakePage} */
export function approvalsPage(page) {
  const heading = el("h2", { tabindex: "-1" }, "Approvals");
  const problem = problemLine();
  const status = el("p", { class: "notice", role: "status" });
  const summary = quiet("p");
  const list = stack();
  /** @type {Map<string, HTMLElement>} */
  const cards = new Map();
  /** The request that a link has named. */
  let linked = "";

  /** @param {string} sentence */
  const onDecided = async (sentence) => {
    linked = "";
    setText(status, sentence);
    await refresh();
    heading.focus();
  };
  /** A card must not move under a finger, so one that another person has decided keeps its place. @param {{approvals: any[], more: number}} inbox */
  const show = ({ approvals, more }) => {
    const open = new Set(approvals.map(({ id }) => id));
    for (const request of approvals) kept(cards, request.id, () => requestCard(request, decidedBy(request.id)));
    for (const [id, node] of cards) {
      node.inert = !open.has(id);
      node.classList.toggle("linked", id === linked);
    }
    arrange(list, [...cards.values()]);
    const waiting = approvals.length === 0 ? "No call waits for your decision." : "";
    const gone =
      linked && !open.has(linked) ? "The linked request is decided, has expired, or is not yours to decide." : "";
    setText(
      summary,
      [gone, waiting, more > 0 && `${more} more follow once these are decided.`].filter(Boolean).join(" "),
    );
  };
  /** @param {string} id */
  const decidedBy = (id) => (/** @type {string} */ sentence) => {
    cards.delete(id);
    return onDecided(sentence);
  };
  const refresh = poller(page, problem, () => askAdmin("approvals"), show);
  fill(page, [heading, status, problem, list, summary]);
  return async ({ parts: [id = ""] }) => {
    linked = id;
    for (const [key, node] of cards) if (node.inert) cards.delete(key);
    setText(status, "");
    await refresh();
    cards.get(id)?.scrollIntoView();
  };
}
