// Signs in, and keeps the session current.
import { Refusal, ask, setToken, token, tokenEvents } from "./lib/api.js";
import { byId, guardButtons, messageOf, setText } from "./lib/dom.js";
import { isSame, keepsDigits } from "./lib/json.js";
import { sessionEvents } from "./lib/session.js";
import { revoke } from "./lib/token.js";
import { isRevealed, reveal, route } from "./navigation.js";
import { finishLogin } from "./pages/login.js";
import { complain, hideSignIn, listenForToken, showSignIn } from "./pages/sign-in.js";

/** @typedef {import("./lib/session.js").Session} Session */

const REREAD_EVERY_MS = 10_000;

/** The pages share this one object, so they all see a change. @type {Session | undefined} */
let session;
/** The forms that were open when the token was refused. @type {HTMLDialogElement[]} */
const drafts = [];

/** @param {Session} latest */
function take(latest) {
  // The pages hold what the last person typed and saw.
  if (session && session.caller !== latest.caller) return location.reload();
  const hasChanged = !isSame(session, latest);
  session = Object.assign(session ?? latest, latest);
  if (!session.needs_token) setToken("");
  setText(byId("caller"), session.name ?? session.caller);
  byId("caller").title = `toolgate ${session.version}`;
  byId("sign-out").hidden = !session.needs_token;
  route(session, false);
  if (hasChanged) sessionEvents.dispatchEvent(new Event("change"));
}

/** @param {Session} latest */
function enter(latest) {
  hideSignIn();
  take(latest);
  for (const dialog of drafts.splice(0)) document.body.appendChild(dialog).showModal();
}

/** A failure needs no message of its own: a refused token leads to the form, and the page's own requests show the rest. */
async function reread() {
  if (document.hidden || !isRevealed()) return;
  const latest = await ask("api/session").catch(() => null);
  if (latest && isRevealed()) take(latest);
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
  const wasSignedIn = isRevealed();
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

guardButtons();
listenForToken(start, () => Boolean(session));
tokenEvents.addEventListener("refused", onTokenRefused);
addEventListener("hashchange", () => {
  complain("");
  if (session && isRevealed()) route(session, true);
});
setInterval(reread, REREAD_EVERY_MS);
document.addEventListener("visibilitychange", reread);
sessionEvents.addEventListener("stale", reread);
byId("sign-out").addEventListener("click", signOut);
byId("retry").addEventListener("click", () => location.reload());
if (keepsDigits) finishLogin().catch(complain).then(start);
else complain("This browser would round long numbers. The console needs one from 2025 or later.");
