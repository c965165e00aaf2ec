// Shows Markdown. The server parses it into a list of safe elements, so no HTML is ever parsed here.
import { ask } from "./api.js";
import { el } from "./dom.js";

/**
 * A text, the start of an element, or null for the end of one.
 * @typedef {string | [keyof HTMLElementTagNameMap, Record<string, string>] | null} Piece
 */

/** @param {Piece[]} pieces */
export function markdownOf(pieces) {
  const root = el("div", { class: "markdown" });
  /** @type {HTMLElement} */
  let open = root;
  for (const piece of pieces) {
    if (piece === null) open = open.parentElement ?? root;
    else if (typeof piece === "string") open.append(piece);
    else open = open.appendChild(el(...piece));
  }
  return root;
}

/** @param {string} text */
export const render = async (text) => markdownOf(await ask("api/markdown", { text }));

/** Shows the text as it is at once, and as Markdown if the server can render it. @param {string} text */
export function prose(text) {
  const node = el("div", {}, el("p", { class: "plain" }, text));
  const hasMarks = /[`*#|]|\]\(|^\s*- |https?:\/\//m.test(text);
  if (hasMarks) {
    render(text).then(
      (rendered) => node.replaceChildren(rendered),
      () => {},
    );
  }
  return node;
}
