// Sends the browser to an issuer, and takes up the login when it comes back to this tab.
import { ask, setToken, storageKey } from "../lib/api.js";

const KEY = storageKey("login");

/** @param {{url: string, state: string, verifier?: string}} begun @param {{upstream?: string, hash: string}} more */
function leaveFor({ url, state, verifier }, more) {
  sessionStorage.setItem(KEY, JSON.stringify({ state, verifier, ...more }));
  location.assign(url);
}

/** Signs in to the console, and then returns to the page that was asked for. */
export const signInWithIssuer = async () => leaveFor(await ask("api/sign-in", {}), { hash: location.hash });

/** @param {string} upstream @param {string} [ticket] */
export const connectAccount = async (upstream, ticket) =>
  leaveFor(await ask("api/accounts/begin", { upstream, ticket }), { upstream, hash: "#accounts" });

/** Finishes the login that this tab began, if the browser has just come back from one. */
export async function finishLogin() {
  if (!location.pathname.endsWith("/callback")) return;
  const returned = Object.fromEntries(new URLSearchParams(location.search));
  const begun = JSON.parse(sessionStorage.getItem(KEY) ?? "{}");
  if (!begun.state || begun.state !== returned.state) {
    throw new Error(
      "This tab did not begin that login. If `toolgate login` is waiting, paste this page's address there.",
    );
  }
  sessionStorage.removeItem(KEY);
  history.replaceState(null, "", `./${begun.hash}`);
  if (begun.upstream) await ask("api/accounts/finish", { upstream: begun.upstream, returned });
  else setToken((await ask("api/sign-in", { verifier: begun.verifier, returned })).token);
}
