// Sends the browser to an issuer, and takes up the login when it comes back.
import { ask, setToken, storageKey } from "../lib/api.js";
import { whileBusy } from "../lib/dom.js";
import { trade } from "../lib/token.js";

/** @typedef {{url: string, state: string, verifier?: string, client_id?: string, upstream?: string, ticket?: string, hash?: string}} Login */

const KEY = storageKey("login");
const CALLBACK = new URL("callback", location.href).href;
/** How long a window waits for the tab that opened it to take its answer. */
const HANDOVER_MS = 1000;
const windows = new BroadcastChannel(storageKey("logins"));

/** @param {Login} login */
function leaveFor(login) {
  sessionStorage.setItem(KEY, JSON.stringify(login));
  location.assign(login.url);
}

/** Gives the next message from another window that is wanted. @param {(data: any) => boolean} isWanted @returns {Promise<any>} */
const nextMessage = (isWanted) =>
  new Promise((resolve) => windows.addEventListener("message", ({ data }) => isWanted(data) && resolve(data)));

/**
 * Signs in to the console. A tab that has pages to keep uses a window of its own for that, and stays as it is.
 * @param {boolean} keepsItsPages
 * @param {HTMLElement} button It is busy until the issuer has answered.
 * @returns {Promise<boolean>} Whether this tab has a token now.
 */
export async function signInWithIssuer(keepsItsPages, button) {
  /** @type {Login} */
  const login = await whileBusy(button, () => ask("api/sign-in", { callback: CALLBACK }));
  if (!keepsItsPages) {
    leaveFor({ ...login, hash: location.hash });
    return false;
  }
  if (!open(login.url, "_blank", "popup,width=560,height=720")) {
    throw new Error("The browser has blocked the sign-in window. Allow it, and try again.");
  }
  const { returned } = await nextMessage((data) => data.returned?.state === login.state);
  windows.postMessage({ taken: login.state });
  await finish(login, returned);
  return true;
}

/** @param {string} upstream @param {string} [ticket] */
export const connectAccount = async (upstream, ticket) =>
  leaveFor({ ...(await ask("api/accounts/begin", { upstream, ticket })), upstream, ticket, hash: "#accounts" });

/** @param {Login} login @param {Record<string, string>} returned */
async function finish({ upstream, ticket, client_id, verifier = "" }, returned) {
  if (upstream) return ask("api/accounts/finish", { upstream, ticket, returned });
  if (!client_id) return setToken((await ask("api/sign-in", { verifier, returned })).token);
  if (!returned.code) throw new Error(`You were not signed in: ${returned.error_description ?? returned.error}`);
  const refusal = await trade({
    grant_type: "authorization_code",
    client_id,
    code: returned.code,
    code_verifier: verifier,
  });
  if (refusal) throw new Error(refusal);
}

/** Finishes the login that this tab began, or hands it to the tab that opened this window. */
export async function finishLogin() {
  if (!location.pathname.endsWith("/callback")) return;
  const returned = Object.fromEntries(new URLSearchParams(location.search));
  /** @type {Login} */
  const login = JSON.parse(sessionStorage.getItem(KEY) ?? "{}");
  if (login.state && login.state === returned.state) {
    sessionStorage.removeItem(KEY);
    history.replaceState(null, "", `./${login.hash}`);
    return finish(login, returned);
  }
  windows.postMessage({ returned });
  const taken = nextMessage((data) => data.taken && data.taken === returned.state);
  if (await Promise.race([taken, new Promise((resolve) => setTimeout(resolve, HANDOVER_MS))])) return close();
  throw new Error(
    "This tab did not begin that login. If `toolgate login` is waiting, paste this page's address there.",
  );
}
