// The list beside the form, with its filter.
import { arrange, el, kept, setText, tightStack } from "../lib/dom.js";
import { bytes, counted } from "../lib/format.js";
import { linkTo } from "../lib/route.js";

/** The filter finds the rest. */
const MAX_LINKS = 500;

/**
 * @param {import("./catalog.js").Catalog} catalog
 * @param {string} page
 * @param {(name: string) => boolean} isRunning
 */
export function entryList(catalog, page, isRunning) {
  const { noun } = catalog.kind;
  const filter = el("input", {
    type: "search",
    placeholder: `Filter the ${noun}s`,
    "aria-label": `Filter the ${noun}s`,
  });
  const links = el("nav", { class: "entries", "aria-label": `List of ${noun}s` });
  const summary = el("p", { class: "quiet", role: "status" });
  /** @type {Map<string, HTMLAnchorElement>} */
  const made = new Map();
  let chosen = "";

  /** @param {import("./catalog.js").Entry} entry */
  const link = ({ name, size }) => {
    const href = linkTo(page, name, catalog.client.view);
    const node = kept(made, name, () =>
      el("a", { href }, el("span", {}, name), el("small", { "aria-hidden": "true" })),
    );
    node.ariaCurrent = name === chosen ? "true" : null;
    setText(node.children[1], isRunning(name) ? "running" : bytes(size));
    return node;
  };

  /** @param {import("./catalog.js").Entry[]} matches */
  const describe = (matches) => {
    const size = bytes(matches.reduce((sum, entry) => sum + entry.size, 0));
    const sentences = [];
    if (matches.length > 0) sentences.push(`${counted(matches.length, noun)}, ${size} of definitions.`);
    else if (catalog.entries.length > 0) sentences.push(`No ${noun} matches “${filter.value.trim()}”.`);
    else if (catalog.isSettled) sentences.push(`There are no ${noun}s here for you.`);
    if (matches.length > MAX_LINKS) sentences.push(`The first ${MAX_LINKS} are shown: filter to find the rest.`);
    if (catalog.hasMore) sentences.push("The server has more than can be listed here.");
    if (!catalog.isSettled && !catalog.problem) sentences.push("Waiting for the upstreams…");
    return sentences.join(" ");
  };

  const show = () => {
    const words = filter.value.toLowerCase().split(/[\s_]+/);
    /** @param {string} text */
    const hasAll = (text) => words.every((word) => text.includes(word));
    const matches = catalog.entries.filter((entry) => hasAll(entry.words));
    const typed = filter.value.trim().toLowerCase();
    /** The whole name comes first, then the name without its server's prefix, and then a part of the name. @param {import("./catalog.js").Entry} entry */
    const rankOf = (entry) => {
      const name = entry.name.toLowerCase();
      return [name === typed, name.endsWith(`__${typed}`), hasAll(name), true].indexOf(true);
    };
    const ranked = matches.toSorted((one, other) => rankOf(one) - rankOf(other));
    arrange(links, [...new Set(ranked.slice(0, MAX_LINKS).map(link))]);
    setText(summary, describe(matches));
  };
  filter.addEventListener("input", show);
  filter.addEventListener("keydown", ({ key }) => key === "Enter" && links.querySelector("a")?.click());

  return {
    node: tightStack(filter, summary, links),
    /** @param {string} name */
    show(name) {
      chosen = name;
      show();
    },
  };
}
