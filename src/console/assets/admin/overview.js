// The Overview page: what to do first, or else what needs attention.
import { ask } from "../lib/api.js";
import { arrange, card, el, fill, kept, quiet, stack } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { poller } from "../lib/poll.js";
import { problemLine } from "../lib/widgets.js";
import { askAdmin } from "../manage/store.js";
import { TONES } from "./upstreams.js";

const PAUSE_MS = 5000;
const MAX_LINES = 5;

/** @typedef {import("../lib/session.js").Session} Session */
/** One kind of thing that needs attention, with the page that has the rest. @typedef {{title: string, page: string, lines: string[]}} Concern */

/** @param {string} page @param {string} text */
const link = (page, text) => el("a", { href: `#${page}` }, text);

/** @param {Session} session */
function firstSteps({ manager, needs_token }) {
  const addServer = manager
    ? [link("servers", "Add a server"), " from the catalog, by its URL, or from an editor's JSON."]
    : [
        "Add a server with ",
        el("code", {}, "toolgate add NAME --url URL"),
        ", and then ",
        link("upstreams", "reload the settings"),
        ".",
      ];
  const addKeys = manager
    ? [link("access", "Give each person or agent a key"), " to only the tools that they need."]
    : ["To do all this here, make a manager with ", el("code", {}, "toolgate key NAME --manage"), "."];
  const steps = [
    [link("tools", "Try a built-in tool"), ", such as fetch."],
    addServer,
    [
      link("connect", "Connect a client"),
      needs_token ? " with this server's URL and a token." : " with this server's URL.",
    ],
    addKeys,
  ];
  const list = el("ol", { class: "stack tight" }, ...steps.map((parts) => el("li", {}, ...parts)));
  return card(
    "First steps",
    el("h3", {}, "First steps"),
    el("p", {}, "This gateway has only its built-in tools."),
    list,
  );
}

/** @param {Session} user @returns {Promise<Concern[]>} */
async function load(user) {
  /** @type {[any[], any, any, any]} */
  const [upstreams, inbox, reviews, usage] = await Promise.all([
    user.admin ? ask("api/upstreams") : askAdmin("status").then((status) => status.upstreams),
    user.approver ? askAdmin("approvals") : { approvals: [] },
    user.manager && user.reviews ? askAdmin("changes") : { changes: [] },
    user.admin || user.manages_everything ? ask("api/quotas") : [],
  ]);
  const servers = user.admin ? "upstreams" : "servers";
  const failing = upstreams.filter(({ state }) => TONES[state] === "bad");
  /** @type {(items: any[], line: (item: any) => string) => string[]} */
  const lines = (items, line) => items.map(line);
  const concerns = [
    {
      title: "Failing servers",
      page: servers,
      lines: lines(failing, (it) => `${it.name}: ${it.state}${it.last_error ? ` (${it.last_error})` : ""}`),
    },
    {
      title: "Waiting approvals",
      page: "approvals",
      lines: lines(inbox.approvals, (it) => `${it.tool} by ${it.name ?? it.caller}`),
    },
    {
      title: "Changed definitions",
      page: "changes",
      lines: lines(reviews.changes, (it) => `${it.upstream}: ${counted(it.changes.length, "change")}`),
    },
    { title: "Withheld tools", page: servers, lines: upstreams.flatMap((it) => it.withheld ?? []) },
    {
      title: "Near their quota",
      page: "usage",
      lines: lines(usage, (it) => `${it.name ?? it.caller}: ${it.calls_today} of ${it.per_day} calls today`),
    },
  ];
  return concerns.filter((it) => it.lines.length > 0);
}

/** @param {Concern} concern */
function concernCard({ title, page, lines }) {
  const node = card(
    title,
    el("h3", {}, link(page, title)),
    ...lines.slice(0, MAX_LINES).map((line) => el("p", {}, line)),
    lines.length > MAX_LINES && quiet("p", `And ${lines.length - MAX_LINES} more.`),
  );
  node.classList.add("concern");
  return node;
}

/** @type {import("../pages.js").MakePage} */
export function overviewPage(page, session) {
  const problem = problemLine();
  const calm = el("p", { class: "notice", hidden: true }, "Nothing needs your attention.");
  const list = stack();
  /** @type {Map<string, HTMLElement>} */
  let cards = new Map();
  /** @param {Concern[]} concerns */
  const show = (concerns) => {
    const before = cards;
    cards = new Map();
    for (const concern of concerns) {
      const key = JSON.stringify(concern);
      cards.set(
        key,
        kept(before, key, () => concernCard(concern)),
      );
    }
    arrange(list, [...cards.values()]);
    calm.hidden = concerns.length > 0 || session.is_empty;
  };
  fill(page, [el("h2", {}, "Overview"), problem, session.is_empty && firstSteps(session), calm, list]);
  return poller(page, problem, () => load(session), show, { shortestPause: PAUSE_MS });
}
