// The Upstreams page, for an admin.
import { ask } from "./api.js";
import { el, messageOf } from "./dom.js";

/** @param {HTMLElement} page */
export async function upstreamsPage(page) {
  const refresh = el("button", { type: "button" }, "Refresh");
  const content = el("div", { role: "status" });
  page.replaceChildren(el("div", { class: "row" }, el("h2", {}, "Upstreams"), refresh), content);

  /** @param {any} upstream */
  const row = ({ name, state, since, tools, last_error, problems }) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, name),
      el("td", { class: ["down", "failing", "needs login"].includes(state) ? "failed" : "" }, state),
      el("td", {}, new Date(since * 1000).toLocaleString()),
      el("td", {}, String(tools)),
      el("td", {}, ...[last_error ?? [], problems].flat().map((text) => el("div", {}, text))),
    );
  const load = async () => {
    try {
      const all = await ask("api/upstreams");
      const head = el("tr", {}, ...["Name", "State", "Since", "Tools", "Last error"].map((title) => el("th", { scope: "col" }, title)));
      content.replaceChildren(all.length ? el("table", {}, head, ...all.map(row)) : "None are set up.");
    } catch (error) {
      content.replaceChildren(el("p", { class: "failed" }, messageOf(error)));
    }
  };
  refresh.addEventListener("click", load);
  await load();
}
