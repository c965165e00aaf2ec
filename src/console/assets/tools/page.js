// The Tools page, which also has the resources and prompts of the chosen view.
import { arrange, el, kept } from "../lib/dom.js";
import { linkTo } from "../lib/route.js";
import { sessionEvents } from "../lib/session.js";
import { offerViews, viewChoice } from "../lib/widgets.js";
import { kindBrowser } from "./browser.js";
import { Client } from "./client.js";
import { KINDS } from "./kinds.js";

const CHECK_EVERY_MS = 5000;
/** A session in which a tool was called is kept for this long after its page was last in sight. */
const KEEP_SESSION_MS = 600_000;

/** @typedef {import("../admin/record.js").Recorded} Recorded */

/** @type {Recorded | undefined} */
let argumentsToLoad;

/** Opens a form with these arguments in it. @param {string} link @param {Recorded} recorded */
export function openInForm(link, recorded) {
  argumentsToLoad = recorded;
  location.hash = link;
}

/** @type {import("../pages.js").MakePage} */
export function toolsPage(page, session) {
  const views = viewChoice(session.views);
  const tabs = Object.keys(KINDS).map((name) => ({ name, link: el("a", {}, name[0].toUpperCase() + name.slice(1)) }));
  const tabRow = el("nav", { class: "tabs", "aria-label": "Kinds" }, ...tabs.map((tab) => tab.link));
  const side = el("div", { class: "side stack tight" });
  /** @type {Map<string, Client>} */
  const clients = new Map();
  /** @type {Map<string, ReturnType<kindBrowser>>} */
  const browsers = new Map();
  /** @type {WeakMap<Client, number>} */
  const lastInSight = new WeakMap();
  /** @type {ReturnType<kindBrowser> | undefined} */
  let current;
  let kind = "tools";

  const isInSight = () => !document.hidden && page.checkVisibility();
  /** @param {string} view */
  const newClient = (view) => {
    const client = new Client(view, session.version);
    const refresh = () => isInSight() && current?.catalog.client === client && current.catalog.refresh();
    client.addEventListener("change", refresh);
    client.addEventListener("lost", () => setTimeout(refresh, 500));
    return client;
  };
  // Each stream takes one of the browser's six connections, so only the one in use stays open.
  const check = async () => {
    for (const client of clients.values()) {
      const isCurrent = client === current?.catalog.client;
      const isKept = isCurrent && client.hasCalled && Date.now() - (lastInSight.get(client) ?? 0) < KEEP_SESSION_MS;
      if (isCurrent && isInSight()) lastInSight.set(client, Date.now());
      else if (!isKept) client.rest();
    }
    const catalog = current?.catalog;
    if (catalog && isInSight() && (catalog.problem || !(await catalog.client.isListening()))) catalog.refresh();
  };
  setInterval(check, CHECK_EVERY_MS);
  document.addEventListener("visibilitychange", () =>
    document.hidden ? check() : isInSight() && current?.catalog.refresh(),
  );
  sessionEvents.addEventListener("change", () => offerViews(views, session.views));
  views.addEventListener("change", () => (location.hash = linkTo(kind, "", views.value)));

  return ({ page: wanted, parts, view }, hasArrived) => {
    kind = Object.hasOwn(KINDS, wanted) ? wanted : "tools";
    const before = current;
    const client = kept(clients, view, () => newClient(view));
    current = kept(browsers, `${kind} ${view}`, () => kindBrowser(client, kind));
    if (before && before.catalog.client !== client) before.catalog.client.rest();
    lastInSight.set(client, Date.now());
    views.value = view;
    for (const { name, link } of tabs) {
      link.href = linkTo(name, "", view);
      link.ariaCurrent = name === kind ? "true" : null;
    }
    arrange(side, [views, tabRow, current.list]);
    arrange(page, [side, current.detail]);
    if (current !== before || hasArrived) current.catalog.refresh();
    current.choose(parts.join("/"), argumentsToLoad);
    argumentsToLoad = undefined;
  };
}
