// Shows the page that the URL's fragment names, and the links to those that this user can use.
import { arrange, byId, el, kept, quiet } from "./lib/dom.js";
import { currentRoute } from "./lib/route.js";
import { PAGES, firstPage } from "./pages.js";
import { complain } from "./pages/sign-in.js";
import { KINDS } from "./tools/kinds.js";

/** @typedef {import("./lib/session.js").Session} Session */

const menu = byId("pages");
const menuButton = byId("menu");
const links = new Map(Object.entries(PAGES).map(([name, { title }]) => [name, el("a", { href: `#${name}` }, title)]));
/** @type {Map<string, HTMLElement>} */
const headings = new Map();
/** A page is made at its first visit, and then kept. @type {Map<string, {node: HTMLElement, show: import("./pages.js").Show, from: string}>} */
const made = new Map();
let current = "";

/** @param {boolean} isOpen */
const setMenu = (isOpen) => (menuButton.ariaExpanded = String(isOpen));
menuButton.addEventListener("click", () => setMenu(menuButton.ariaExpanded !== "true"));
menu.addEventListener("click", () => setMenu(false));
addEventListener("keydown", ({ key }) => key === "Escape" && setMenu(false));

/** @param {string} name The page to show, or an empty text for none. */
export function reveal(name) {
  current = name;
  for (const [other, { node }] of made) node.hidden = other !== name;
  for (const [other, link] of links) link.ariaCurrent = other === name ? "page" : null;
  menu.hidden = !name;
  menuButton.hidden = !name;
}

export const isRevealed = () => Boolean(current);

/** @param {Session} session */
function showLinks(session) {
  const useful = [...links].filter(([name]) => !PAGES[name].isOfUse || PAGES[name].isOfUse(session));
  const groups = Map.groupBy(useful, ([name]) => PAGES[name].group);
  const hasHeadings = groups.has("Watch") || groups.has("Manage");
  const nodes = [...groups].flatMap(([group, members]) => [
    ...(group && hasHeadings ? [kept(headings, group, () => quiet("span", group))] : []),
    ...members.map(([, link]) => link),
  ]);
  arrange(menu, nodes);
}

/** Gives a page, and whether it is new. @param {string} name @param {Session} session */
function pageNamed(name, session) {
  const { layout, make, madeFrom = [] } = PAGES[name];
  const from = JSON.stringify(madeFrom.map((key) => session[key]));
  const known = made.get(name);
  if (known?.from === from) return { ...known, isNew: false };
  known?.node.remove();
  const node = el("div", { id: `${name}-page`, class: layout && `${layout} stack` });
  document.querySelector("main")?.append(node);
  const page = { node, show: make(node, session), from };
  made.set(name, page);
  return { ...page, isNew: true };
}

/** @param {Session} session @param {boolean} hasMoved Whether the address has changed, and not only the session. */
export function route(session, hasMoved) {
  const wanted = currentRoute();
  const isKnown = Object.hasOwn(PAGES, wanted.page);
  const needed = isKnown && PAGES[wanted.page].needs?.(session);
  if (needed) complain(`The ${wanted.page} page needs ${needed} token. Sign out to enter one.`);
  const unnamed = hasMoved || !current ? firstPage(session) : current;
  const name = needed || Object.hasOwn(KINDS, wanted.page) ? "tools" : isKnown ? wanted.page : unnamed;
  const { show, isNew } = pageNamed(name, session);
  const hasArrived = isNew || current !== name;
  showLinks(session);
  reveal(name);
  document.title = `${PAGES[name].title} · toolgate`;
  if (hasArrived || hasMoved || PAGES[name].isShownAgain) show(wanted, hasArrived);
}
