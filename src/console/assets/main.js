// Signs in, and shows the page that the URL's fragment names.
import { accountsPage } from "./accounts.js";
import { Refusal, ask, setToken, token } from "./api.js";
import { chatPage } from "./chat.js";
import { connectPage } from "./connect.js";
import { byId, messageOf } from "./dom.js";
import { finishLogin, signInWithIssuer } from "./login.js";
import { toolsPage } from "./tools.js";
import { upstreamsPage } from "./upstreams.js";

const field = /** @type {HTMLInputElement} */ (byId("token"));

/** @param {(name: string) => void} showTool @param {string} who */
function route(showTool, who) {
  const links = [...byId("pages").querySelectorAll("a")];
  const [wanted, ...rest] = location.hash.split("/");
  const current = links.find((link) => link.hash === wanted && !link.hidden) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    byId(`${link.hash.slice(1)}-page`).hidden = link !== current;
  }
  if (current === links[0]) showTool(rest[0] ?? "");
  if (current === byId("accounts-link")) accountsPage(byId("accounts-page"), who, rest);
  if (current === byId("upstreams-link")) upstreamsPage(byId("upstreams-page"));
}

/** @param {unknown} error */
const complain = (error) => (byId("problem").textContent = messageOf(error));

async function start() {
  try {
    const session = await ask("api/session");
    if (!session.needs_token) setToken("");
    const showTool = await toolsPage(byId("tools-page"));
    chatPage(byId("chat-page"), session.chat_is_off);
    connectPage(byId("connect-page"), session.views);
    byId("upstreams-link").hidden = !session.admin;
    byId("accounts-link").hidden = session.accounts.length === 0 && !location.hash.startsWith("#accounts");
    const who = session.name ?? session.caller;
    byId("caller").textContent = `${who} · v${session.version}`;
    [byId("sign-in").hidden, byId("pages").hidden, byId("sign-out").hidden] = [true, false, !session.needs_token];
    window.onhashchange = () => route(showTool, who);
    route(showTool, who);
  } catch (error) {
    const isFirstVisit = error instanceof Refusal && error.status === 401 && !token();
    if (!isFirstVisit) complain(error);
    const choices = await ask("api/sign-in").catch(() => null);
    byId("by-issuer").hidden = !choices?.issuer;
    byId("sign-in").hidden = false;
    field.select();
    field.focus();
  }
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  complain("");
  setToken(field.value.trim().replace(/^Bearer /i, ""));
  start();
});
byId("sign-out").addEventListener("click", () => {
  setToken("");
  location.reload();
});
byId("by-issuer").addEventListener("click", () => signInWithIssuer().catch(complain));
finishLogin().catch(complain).then(start);
