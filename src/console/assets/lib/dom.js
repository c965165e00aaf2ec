// Builds the page from nodes. A string always becomes text, never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * An attribute that is true is set empty, and one that is false or undefined is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined>} attributes
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

/** Lays its children side by side. @param {...Child} children */
export const row = (...children) => el("div", { class: "row" }, ...children);

/** Lays its children one below the other. @param {...Child} children */
export const stack = (...children) => el("div", { class: "stack" }, ...children);

/** @param {...Child} children */
export const tightStack = (...children) => el("div", { class: "stack tight" }, ...children);

/** @param {string} label @param {...Child} children */
export const card = (label, ...children) =>
  el("section", { class: "card stack tight", "aria-label": label }, ...children);

/** Small grey text. @param {"p" | "span" | "h3" | "td"} tag @param {Child} [text] */
export const quiet = (tag, text) => el(tag, { class: "quiet" }, text);

/**
 * Replaces all that is in a node.
 * @template {Element} Parent
 * @param {Parent} node
 * @param {Child[]} children
 */
export function fill(node, children) {
  node.replaceChildren();
  for (const child of children) if (child) node.append(child);
  return node;
}

/**
 * Gives a node these children and moves as few as it can, since a moved node loses the focus.
 * @param {Element} node
 * @param {Element[]} children
 */
export function arrange(node, children) {
  const wanted = new Set(children);
  for (const child of [...node.children]) if (!wanted.has(child)) child.remove();
  let next = node.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else node.insertBefore(child, next);
  }
}

/**
 * Writing the same text again would drop the user's selection, and make a screen reader repeat it.
 * @param {Element} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Gives the value under a key, which is made at the first request. @template Value @param {Map<string, Value>} map @param {string} key @param {() => Value} make */
export function kept(map, key, make) {
  const value = map.get(key) ?? make();
  map.set(key, value);
  return value;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

let idsUsed = 0;
export const newId = () => `node-${++idsUsed}`;

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {string} label
 * @param {() => unknown} onClick
 * @param {Record<string, string | boolean>} attributes
 */
export function button(label, onClick, attributes = {}) {
  const node = el("button", { type: "button", ...attributes }, label);
  node.addEventListener("click", () => onClick());
  return node;
}

/** Turns a button on or off. One that was really `disabled` would drop the focus. @param {HTMLElement} node @param {unknown} isEnabled */
export const setEnabled = (node, isEnabled) => void (node.ariaDisabled = isEnabled ? null : "true");

/** Has every button ignore a click while it is off, and the second of a double click unless it has `data-repeats`. */
export function guardButtons() {
  /** @param {MouseEvent} event */
  const ignore = (event) => {
    const target = event.target instanceof Element && event.target.closest("button");
    if (!target || (!target.ariaDisabled && (event.detail < 2 || "repeats" in target.dataset))) return;
    event.preventDefault();
    event.stopPropagation();
  };
  document.addEventListener("click", ignore, { capture: true });
}

/** Runs a button's work. Meanwhile the button is off, and shows that it is busy. @template Result @param {HTMLElement} node @param {() => Promise<Result>} work */
export async function whileBusy(node, work) {
  setEnabled(node, false);
  node.ariaBusy = "true";
  try {
    return await work();
  } finally {
    setEnabled(node, true);
    node.ariaBusy = null;
  }
}
