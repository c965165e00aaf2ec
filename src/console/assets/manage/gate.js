// What stands in for a manager's page when the user is none.
import { el, fill } from "../lib/dom.js";

/** @typedef {import("../pages.js").MakePage} MakePage */

/** @param {string} title @param {MakePage} makePage @returns {MakePage} */
export const forManagers = (title, makePage) => (page, session) => {
  if (session.manager) return makePage(page, session);
  const why = session.has_a_manager
    ? "This page needs a manager's token, and being an admin does not make you one. Sign out to enter one."
    : "No manager is set up, so everything comes from the settings file.";
  fill(page, [
    el("h2", {}, title),
    el("p", { class: "notice" }, why),
    el("p", {}, "To make a manager, run this on the server, add what it prints to the settings file, and reload:"),
    el("pre", {}, "toolgate key NAME --manage"),
  ]);
  return () => {};
};
