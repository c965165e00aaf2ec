// Signs in, and shows the page that the URL's fragment names.
import { activityPage } from "./admin/activity.js";
import { upstreamsPage } from "./admin/upstreams.js";
import { chatPage } from "./chat/page.js";
import { approvalsPage } from "./decide/approvals.js";
import { changesPage } from "./decide/changes.js";
import { Refusal, ask, setToken, token, tokenEvents } from "./lib/api.js";
import { byId, ignoreDoubleClicks, messageOf } from "./lib/dom.js";
import { keepsDigits } from "./lib/json.js";
import { currentRoute } from "./lib/route.js";
import { revoke } from "./lib/token.js";
import { accessPage } from "./manage/access.js";
import { forManagers } from "./manage/gate.js";
import { rulesPage } from "./manage/rules.js";
import { serversPage } from "./manage/servers.js";
import { usagePage } from "./manage/usage.js";
import { accountsPage } from "./pages/accounts.js";
import { clientsPage } from "./pages/clients.js";
import { connectPage } from "./pages/connect.js";
import { finishLogin } from "./pages/login.js";
import { complain, hideSignIn, listenForToken, showSignIn } from "./pages/sign-in.js";
import { toolsPage } from "./tools/page.js";

/**
 * @typedef {object} Session
 * @property {string} version
 * @property {string} caller
 * @property {string | null} name
 * @property {boolean} admin
 * @property {boolean} approver
 * @property {boolean} reviews
 * @property {boolean} manager
 * @property {boolean} manages_everything
 * @property {boolean} has_a_manager
 * @property {boolean} has_oauth
 * @property {boolean} is_a_person
 * @property {boolean} clients_sign_in
 * @property {number} key_days
 * @property {string | null} public_url
 * @property {boolean} needs_token
 * @property {string[]} accounts
 * @property {string[]} views
 * @property {string | null} chat_is_off
 */

/** Shows a page. `hasArrived` says that another one was shown before. @typedef {(route: import("./lib/route.js").Route, hasArrived: boolean) => unknown} Show */

/** @type {Record<string, (page: HTMLElement, session: Session) => Show>} */
const PAGES = {
  tools: toolsPage,
  chat: chatPage,
  connect: connectPage,
  clients: clientsPage,
  accounts: accountsPage,
  approvals: approvalsPage,
  changes: forManagers("Changes", changesPage),
  activity: activityPage,
  upstreams: upstreamsPage,
  servers: forManagers("Servers", serversPage),
  access: forManagers("Access", accessPage),
  rules: forManagers("Rules and views", rulesPage),
  usage: usagePage,
};
const FOR_ADMINS = ["activity", "upstreams"];
const FOR_MANAGERS = ["changes", "servers", "access", "rules"];

/** Says whose token a page needs, unless this user may open it. @param {string} page @param {Session} user */
function tokenNeededFor(page, user) {
  if (user.admin) return undefined;
  if (FOR_MANAGERS.includes(page)) return user.manager ? undefined : "a manager's";
  return FOR_ADMINS.includes(page) || (page === "usage" && !user.manages_everything) ? "an admin's" : undefined;
}

/** @type {Session | undefined} */
let session;
/** Each page is made at its first visit, and then kept. @type {Map<string, Show>} */
const made = new Map();
/** The forms that were open when the token was refused. @type {HTMLDialogElement[]} */
const drafts = [];

/** @param {string} name The page to show, or an empty text for none. */
function reveal(name) {
  for (const other of Object.keys(PAGES)) {
    byId(`${other}-page`).hidden = other !== name;
    byId(`${other}-link`).ariaCurrent = other === name ? "page" : null;
  }
  byId("pages").hidden = !name;
}

function route() {
  if (!session || !byId("sign-in").hidden) return;
  const wanted = currentRoute();
  const needed = tokenNeededFor(wanted.page, session);
  const name = Object.hasOwn(PAGES, wanted.page) && !needed ? wanted.page : "tools";
  if (needed) complain(`The ${wanted.page} page needs ${needed} token. Sign out to enter one.`);
  const page = byId(`${name}-page`);
  const hasArrived = Boolean(page.hidden);
  reveal(name);
  const show = made.get(name) ?? PAGES[name](page, session);
  made.set(name, show);
  document.title = `${byId(`${name}-link`).textContent} · toolgate`;
  show(wanted, hasArrived);
}

/** @param {Session} latest */
function enter(latest) {
  // The pages hold what the last person typed and saw.
  if (session && session.caller !== latest.caller) return location.reload();
  session = latest;
  if (!session.needs_token) setToken("");
  for (const name of Object.keys(PAGES)) byId(`${name}-link`).hidden = Boolean(tokenNeededFor(name, session));
  byId("accounts-link").hidden = session.accounts.length === 0 && currentRoute().page !== "accounts";
  byId("caller").textContent = session.name ?? session.caller;
  byId("caller").title = `toolgate ${session.version}`;
  byId("sign-out").hidden = !session.needs_token;
  byId("clients-link").hidden = !session.clients_sign_in;
  byId("approvals-link").hidden = !session.approver;
  byId("changes-link").hidden = !session.manager || !session.reviews;
  hideSignIn();
  route();
  for (const dialog of drafts.splice(0)) document.body.appendChild(dialog).showModal();
}

async function start() {
  byId("retry").hidden = true;
  try {
    const wasAskedAgain = Boolean(session);
    enter(await ask("api/session"));
    if (wasAskedAgain) complain("");
  } catch (error) {
    const status = error instanceof Refusal ? error.status : 0;
    if (status !== 401) complain(messageOf(error));
    if (status === 401 || status === 403) showSignIn();
    else byId("retry").hidden = !byId("sign-in").hidden;
  }
}

/** The pages stay as they are behind the form, so that a new token loses nothing. @param {Event} event */
function onTokenRefused(event) {
  const cause = /** @type {CustomEvent<string>} */ (event).detail;
  const wasSignedIn = !byId("pages").hidden;
  if (wasSignedIn) complain(`Your token no longer works: it was revoked, or has expired. Sign in again. (${cause})`);
  else if (token()) complain(cause);
  setToken("");
  if (!wasSignedIn) return;
  for (const dialog of document.querySelectorAll("dialog")) {
    if (dialog.classList.contains("draft")) setAside(dialog);
    else dialog.close();
  }
  reveal("");
  showSignIn();
}

/** A modal dialog would cover the sign-in form, and closing it would lose what it holds. @param {HTMLDialogElement} dialog */
function setAside(dialog) {
  dialog.remove();
  dialog.removeAttribute("open");
  drafts.push(dialog);
}

async function signOut() {
  await revoke();
  // A page may save its state as it is left, and this runs after that.
  addEventListener("pagehide", () => sessionStorage.clear());
  sessionStorage.clear();
  location.reload();
}

ignoreDoubleClicks();
listenForToken(start, () => Boolean(session));
tokenEvents.addEventListener("refused", onTokenRefused);
addEventListener("hashchange", () => {
  complain("");
  route();
});
byId("sign-out").addEventListener("click", signOut);
byId("retry").addEventListener("click", () => location.reload());
if (keepsDigits) finishLogin().catch(complain).then(start);
else complain("This browser would round long numbers. The console needs one from 2025 or later.");
