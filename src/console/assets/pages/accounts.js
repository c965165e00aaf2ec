// The Accounts page, where a person connects and disconnects their own accounts at upstreams.
import { ask } from "../lib/api.js";
import { el, fill, messageOf, row, stack } from "../lib/dom.js";
import { actionButton, badge, problemLine } from "../lib/widgets.js";
import { connectAccount } from "./login.js";

/** @type {import("../pages.js").MakePage} */
export function accountsPage(page, session) {
  const problem = problemLine();
  const content = stack();
  const note = `These accounts are used for the calls of ${session.name ?? session.caller} alone.`;
  fill(page, [el("h2", {}, "Accounts"), el("p", {}, note), problem, content]);

  /** @param {string} label @param {string} upstream @param {() => Promise<unknown>} work */
  const action = (label, upstream, work) =>
    actionButton(label, problem, work, { "aria-label": `${label} ${upstream}` });
  /** @param {string} upstream */
  const disconnect = async (upstream) => {
    const { warning } = await ask("api/accounts/disconnect", { upstream });
    await load();
    problem.textContent = warning ?? "";
  };
  /** @param {{upstream: string, connected: boolean}} account */
  const accountRow = ({ upstream, connected }) => {
    const actions = [
      action(connected ? "Reconnect" : "Connect", upstream, () => connectAccount(upstream)),
      connected && action("Disconnect", upstream, () => disconnect(upstream)),
    ];
    const state = el("td", {}, connected ? badge("Connected", "good") : badge("Not connected"));
    return el("tr", {}, el("th", { scope: "row" }, upstream), state, el("td", {}, row(...actions)));
  };
  /** The ticket in the address, if it has one. */
  let place = "";
  let shown = "";
  const load = async () => {
    const accounts = await ask("api/accounts");
    if (shown === JSON.stringify(accounts) || place) return;
    shown = JSON.stringify(accounts);
    fill(content, [
      accounts.length > 0
        ? el("table", { class: "records" }, ...accounts.map(accountRow))
        : "No upstream needs an account of yours.",
    ]);
  };
  /** A tool's link leads here with the upstream and a ticket. @param {string} upstream @param {string} ticket */
  const showLink = (upstream, ticket) => {
    const go = action("Connect", upstream, () => connectAccount(upstream, ticket));
    go.className = "primary";
    const all = el("a", { href: "#accounts" }, "All your accounts");
    shown = "";
    fill(content, [el("p", {}, `You will log in at ${upstream}, and then come back here.`), row(go, all)]);
    go.focus();
  };

  return ({ parts: [upstream, ticket = ""] }, hasArrived) => {
    const hasMoved = hasArrived || place !== ticket;
    place = ticket;
    if (hasMoved) problem.textContent = "";
    if (ticket) return hasMoved && showLink(upstream, ticket);
    return load().catch((error) => (problem.textContent = messageOf(error)));
  };
}
