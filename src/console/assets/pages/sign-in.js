// The form that asks for a token, or sends the user to the company's login.
import { ask, setToken } from "../lib/api.js";
import { byId, messageOf } from "../lib/dom.js";
import { signInWithIssuer } from "./login.js";

const form = byId("sign-in");
const field = /** @type {HTMLInputElement} */ (byId("token"));

/** Shows a problem that concerns the whole console. An empty text clears it. @param {unknown} error */
export const complain = (error) => (byId("problem").textContent = messageOf(error));

/** Why a text cannot be a token. The browser could not even send it. @param {string} text */
function flawOf(text) {
  const [odd] = /[^\x20-\x7e]/u.exec(text) ?? [];
  if (!odd) return "";
  if (/[“”‘’„«»]/.test(odd)) return `The token has a curly quote (${odd}) in it. Paste it again without the quotes.`;
  const code = `U+${odd.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
  return `The token has a character that no token can have (${code}). Copy it again from where it was made.`;
}

/** @param {() => void} onToken @param {() => boolean} hasPages Whether the tab has pages that it must not lose. */
export function listenForToken(onToken, hasPages) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const text = field.value.trim().replace(/^Bearer /i, "");
    if (complain(flawOf(text))) return field.select();
    setToken(text);
    onToken();
  });
  const byIssuer = byId("by-issuer");
  byIssuer.addEventListener("click", () => {
    complain("");
    signInWithIssuer(hasPages(), byIssuer).then((isDone) => isDone && onToken(), complain);
  });
}

export async function showSignIn() {
  form.hidden = false;
  field.focus();
  field.select();
  const choices = await ask("api/sign-in").catch(() => null);
  byId("by-issuer").hidden = !choices?.issuer;
}

export function hideSignIn() {
  form.hidden = true;
  field.value = "";
}
