// The Accounts page, where a person connects and disconnects their own accounts at upstreams.
import { ask } from "./api.js";
import { el, messageOf } from "./dom.js";
import { connectAccount } from "./login.js";

/**
 * @param {HTMLElement} page
 * @param {string} who The person who is signed in.
 * @param {string[]} link The upstream and the ticket of the link that led here, if one did.
 */
export async function accountsPage(page, who, [linked, ticket]) {
  const problem = el("p", { class: "failed", role: "alert" });
  const content = el("div", {});
  page.replaceChildren(el("h2", {}, "Accounts"), el("p", {}, `These accounts are used for the calls of ${who} alone.`), problem, content);

  /** @param {() => Promise<unknown>} work */
  const attempt = async (work) => {
    problem.textContent = "";
    await work().catch((error) => (problem.textContent = messageOf(error)));
  };
  /** @param {string} label @param {string} upstream @param {() => Promise<unknown>} work */
  const button = (label, upstream, work) => {
    const node = el("button", { type: "button", "aria-label": `${label} ${upstream}` }, label);
    node.addEventListener("click", async () => {
      node.disabled = true;
      await attempt(work);
      node.disabled = false;
    });
    return node;
  };
  /** @param {{upstream: string, connected: boolean}} account */
  const row = ({ upstream, connected }) => {
    const actions = [button(connected ? "Reconnect" : "Connect", upstream, () => connectAccount(upstream))];
    if (connected) actions.push(button("Disconnect", upstream, () => ask("api/accounts/disconnect", { upstream }).then(load)));
    const state = el("td", {}, connected ? "Connected" : "Not connected");
    return el("tr", {}, el("th", { scope: "row" }, upstream), state, el("td", { class: "actions" }, ...actions));
  };
  const load = async () => {
    const accounts = await ask("api/accounts");
    content.replaceChildren(accounts.length ? el("table", {}, ...accounts.map(row)) : "No upstream needs an account of yours.");
  };

  if (!ticket) return attempt(load);
  const upstream = decodeURIComponent(linked);
  const go = button("Connect", upstream, () => connectAccount(upstream, ticket));
  go.className = "primary";
  content.replaceChildren(el("p", {}, `You will log in at ${upstream}, and then come back here.`), go);
  go.focus();
}
