// The Rules and views page.
import { el, fill } from "../lib/dom.js";
import { entriesListing } from "./listing.js";

/** @typedef {import("./store.js").Entry} Entry */

/** @type {import("./editor.js").Kind} */
const RULES = {
  kind: "rules",
  noun: "rule",
  fields: [
    { key: "tools", label: "Tools", form: "list", hint: "Names or patterns, with commas." },
    { key: "callers", label: "Callers", form: "list", hint: "Such as key:ana or group:support. Empty means everyone." },
    { key: "when", label: "Only when", form: "json", hint: 'Of the arguments, such as {"amount": {"minimum": 1000}}.' },
    { key: "after", label: "Only after", form: "list", hint: "The caller has had a result from one of these tools." },
    { key: "deny", label: "Refuse every call", form: "flag" },
    { key: "confirm", label: "The user confirms each call", form: "flag" },
    { key: "approve", label: "Approvers", form: "list", hint: "One of these must agree, such as group:finance." },
    {
      key: "mask",
      label: "Masks",
      form: "json",
      hint: 'Such as ["secrets", "email", "phone", "card", "iban", "ssn"].',
    },
    { key: "mask_fields", label: "Masked fields", form: "list", hint: "Members of JSON results, such as salary." },
    { key: "pin", label: "Pinned arguments", form: "json", hint: 'Always sent, such as {"owner": "${caller.name}"}.' },
    { key: "require", label: "Required of arguments", form: "json", hint: 'Such as {"amount": {"maximum": 100}}.' },
    { key: "under", label: "Folders of arguments", form: "json", hint: 'Such as {"path": "/srv/docs"}.' },
  ],
};
/** @type {import("./editor.js").Kind} */
const VIEWS = {
  kind: "views",
  noun: "view",
  nameHint: "Clients reach it at /mcp/NAME.",
  fields: [
    { key: "tools", label: "Tools", form: "list", hint: "Names or patterns, with commas. Empty means all." },
    { key: "resources", label: "Resources and prompts", form: "list", hint: "The servers whose these are, or *." },
    {
      key: "discovery",
      label: "Discovery",
      choices: ["list", "search", "code"],
      hint: "search and code list only find_tools, and call_tool or run_code.",
    },
    {
      key: "always",
      label: "Always listed",
      form: "list",
      hint: "The tools that are listed even with search or code.",
    },
    { key: "max_result_chars", label: "Longest result", hint: "In characters. A longer one is read in parts." },
  ],
};

/** @param {Entry} entry */
const toolsOf = ({ tools = ["*"] }) => tools.join(", ");

/** @param {Entry} rule */
function effectOf(rule) {
  /** @param {string} key */
  const itemsOf = (key) => (Array.isArray(rule[key]) ? rule[key] : Object.keys(rule[key]));
  const flags = ["deny", "confirm", "hook", "allow_markers"].filter((key) => rule[key]);
  const lists = ["approve", "mask", "mask_fields", "pin", "require", "under", "when", "after"].filter(
    (key) => rule[key],
  );
  const phrases = lists.map(
    (key) =>
      `${key} ${itemsOf(key)
        .map((item) => item.pattern ?? item)
        .join(", ")}`,
  );
  return [...flags, ...phrases].join(" · ");
}

/** @type {import("../pages.js").MakePage} */
export function rulesPage(page) {
  const rules = entriesListing(RULES, {
    title: "Rules",
    columns: { Tools: toolsOf, Callers: ({ callers = ["*"] }) => callers.join(", "), Effect: effectOf },
    onDeletion: "Calls are no longer held to it.",
  });
  const views = entriesListing(VIEWS, {
    title: "Views",
    columns: { Tools: toolsOf, Path: ({ name }) => el("code", {}, `/mcp/${name}`) },
    onDeletion: "The clients that use its URL stop working.",
  });
  fill(page, [el("h2", {}, "Rules and views"), rules.node, views.node]);
  return () => Promise.all([rules.refresh(), views.refresh()]);
}
