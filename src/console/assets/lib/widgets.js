// Small parts that several pages use.
import { button, el, messageOf, quiet, row, stack, whileBusy } from "./dom.js";

/** A browser takes seconds to lay out more text than this. */
const MAX_SHOWN_CHARS = 200_000;

/** A place for an error. It is hidden while it is empty. */
export const problemLine = () => el("p", { class: "problem", role: "alert" });

/** @param {string} text @param {string} [tone] "good", "bad" or "busy". */
export const badge = (text, tone = "") => el("span", { class: `badge ${tone}` }, text);

/**
 * A button that is off while its work runs, and shows a failure in `problem`.
 * @param {string} label
 * @param {HTMLElement} problem
 * @param {() => Promise<unknown>} work
 * @param {Record<string, string>} [attributes]
 */
export function actionButton(label, problem, work, attributes) {
  const run = async () => {
    problem.textContent = "";
    await whileBusy(node, work).catch((error) => (problem.textContent = messageOf(error)));
  };
  const node = button(label, run, attributes);
  return node;
}

/**
 * @param {string} label
 * @param {() => string | undefined} text Gives nothing if there is nothing to copy.
 * @param {Record<string, string>} [attributes]
 */
export function copyButton(label, text, attributes) {
  const copy = async () => {
    const copied = text();
    if (copied === undefined) return;
    try {
      await navigator.clipboard.writeText(copied);
    } catch {
      // A page served over plain HTTP has no clipboard API.
      const field = el("textarea", {}, copied);
      node.after(field);
      field.select();
      document.execCommand("copy");
      field.remove();
      node.focus();
    }
    node.style.minWidth = `${node.offsetWidth}px`;
    node.textContent = "Copied";
    setTimeout(() => (node.textContent = label), 1500);
  };
  const node = button(label, copy, { "aria-live": "polite", ...attributes });
  return node;
}

/**
 * The file has no type of its own, so that the browser never runs it as a page of this origin.
 * @param {string} name
 * @param {() => BlobPart} content
 */
export function downloadButton(name, content) {
  return button(`Download ${name}`, () => {
    const url = URL.createObjectURL(new Blob([content()], { type: "application/octet-stream" }));
    el("a", { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  });
}

/**
 * Text as it is. Of a very long one, the start is shown and the whole is offered as a file.
 * @param {string} text
 * @param {string} [fileName]
 */
export function textBlock(text, fileName = "text.txt") {
  const block = el("pre", { tabindex: "0" }, text.slice(0, MAX_SHOWN_CHARS));
  if (text.length <= MAX_SHOWN_CHARS) return block;
  const note = `These are the first ${MAX_SHOWN_CHARS.toLocaleString()} of ${text.length.toLocaleString()} characters.`;
  const whole = downloadButton(fileName, () => text);
  return stack(block, row(quiet("span", note), whole));
}

/**
 * A section that is made when it is first opened.
 * @param {string} title
 * @param {() => Node} content
 * @param {boolean} [isOpen]
 */
export function foldout(title, content, isOpen = false) {
  const node = el("details", { open: isOpen }, el("summary", {}, title), isOpen && content());
  if (!isOpen) node.addEventListener("toggle", () => node.append(content()), { once: true });
  return node;
}

/** @param {string} address */
export const isWebPage = (address) => /^https?:$/.test(URL.parse(address)?.protocol ?? "");

/**
 * A link to another site. An address that is not a web page's stays text.
 * @param {string} address
 * @param {string} [text]
 */
export function outsideLink(address, text = address) {
  return isWebPage(address)
    ? el("a", { href: address, target: "_blank", rel: "noopener noreferrer" }, text)
    : el("span", {}, text);
}

/**
 * Opens a dialog, which is removed when it closes. Its title takes the focus, so that a key which was
 * meant for the page presses no button.
 * @param {string} title
 * @param {...import("./dom.js").Child} content
 */
export function openDialog(title, ...content) {
  const heading = el("h2", { tabindex: "-1", autofocus: true }, title);
  const dialog = el("dialog", { "aria-label": title }, stack(heading, ...content));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.appendChild(dialog).showModal();
  return dialog;
}

/**
 * Terms with their values. A term with no value is left out.
 * @param {[string, string | null | undefined][]} pairs
 */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return el("dl", {}, ...given.flatMap(([term, value]) => [el("dt", {}, term), el("dd", {}, value)]));
}

/** @param {string} label @param {string[][]} choices Each is a value, and the text that is shown for it. */
export function menu(label, choices) {
  const options = choices.map(([value, text]) => el("option", { value }, text));
  return el("select", { "aria-label": label }, ...options);
}

/** Fills a menu with the views, and keeps its choice. @param {HTMLSelectElement} node @param {string[]} views */
export function offerViews(node, views) {
  const chosen = node.value;
  const options = views.map((name) => el("option", { value: name }, `View: ${name}`));
  node.replaceChildren(el("option", { value: "" }, "Everything"), ...options);
  node.value = chosen;
  node.hidden = views.length === 0;
  return node;
}

/** @param {string[]} views */
export const viewChoice = (views) => offerViews(menu("View", []), views);
