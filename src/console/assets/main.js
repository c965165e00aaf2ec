// Signs in, and shows the page that the URL's fragment names.
import { Refusal, ask, setToken, token } from "./api.js";
import { chatPage } from "./chat.js";
import { connectPage } from "./connect.js";
import { byId, messageOf } from "./dom.js";
import { toolsPage } from "./tools.js";
import { upstreamsPage } from "./upstreams.js";

const field = /** @type {HTMLInputElement} */ (byId("token"));

/** @param {(name: string) => void} showTool */
function route(showTool) {
  const links = [...byId("pages").querySelectorAll("a")];
  const [wanted, tool = ""] = location.hash.split("/");
  const current = links.find((link) => link.hash === wanted && !link.hidden) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    byId(`${link.hash.slice(1)}-page`).hidden = link !== current;
  }
  if (current === links[0]) showTool(tool);
  if (current === byId("upstreams-link")) upstreamsPage(byId("upstreams-page"));
}

async function start() {
  byId("problem").textContent = "";
  try {
    const session = await ask("api/session");
    if (!session.needs_token) setToken("");
    const showTool = await toolsPage(byId("tools-page"));
    chatPage(byId("chat-page"), session.chat_is_off);
    connectPage(byId("connect-page"), session.views);
    byId("upstreams-link").hidden = !session.admin;
    byId("caller").textContent = `${session.caller} · v${session.version}`;
    [byId("sign-in").hidden, byId("pages").hidden, byId("sign-out").hidden] = [true, false, !session.needs_token];
    window.onhashchange = () => route(showTool);
    route(showTool);
  } catch (error) {
    const isFirstVisit = error instanceof Refusal && error.status === 401 && !token();
    if (!isFirstVisit) byId("problem").textContent = messageOf(error);
    byId("sign-in").hidden = false;
    field.select();
    field.focus();
  }
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(field.value.trim().replace(/^Bearer /i, ""));
  start();
});
byId("sign-out").addEventListener("click", () => {
  setToken("");
  location.reload();
});
start();
