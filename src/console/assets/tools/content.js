// Shows what a tool, resource or prompt gave. Whatever cannot be shown safely is offered as a file.
import { el, quiet, row, stack, tightStack } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { isObject, listOf, pretty, textOf } from "../lib/json.js";
import { render } from "../lib/markdown.js";
import { decode, linkTo } from "../lib/route.js";
import {
  actionButton,
  badge,
  copyButton,
  downloadButton,
  foldout,
  isWebPage,
  outsideLink,
  problemLine,
  textBlock,
} from "../lib/widgets.js";

/**
 * The parts of a result of any method. `view` is where its resources can be read.
 * @param {any} result
 * @param {string} view
 * @returns {Node[]}
 */
export function resultParts(result, view) {
  const parts = [
    ...listOf(result?.content).map((block) => contentBlock(block, view)),
    ...listOf(result?.contents).map(resource),
    ...(result?.messages ? [messageList(listOf(result.messages), view)] : []),
  ];
  if (result?.structuredContent !== undefined) {
    const content = () => textBlock(pretty(result.structuredContent), "result.json");
    parts.push(foldout("Structured content", content, parts.length === 0));
  }
  return parts.length > 0 ? parts : [quiet("p", "The result has no content.")];
}

/** @param {any[]} messages @param {string} view */
export function messageList(messages, view) {
  const items = messages.map((message) => {
    const blocks = [message?.content].flat().map((block) => contentBlock(block, view));
    return stack(el("div", {}, badge(textOf(message?.role))), ...blocks);
  });
  return stack(...items);
}

/** @param {any} block @param {string} view @returns {Node} */
function contentBlock(block, view) {
  switch (block?.type) {
    case "text":
      return text(textOf(block.text));
    case "image":
    case "audio":
      return file(textOf(block.data), textOf(block.mimeType), block.type);
    case "resource":
      return resource(block.resource);
    case "resource_link":
      return resourceLink(block, view);
    default:
      return textBlock(pretty(block ?? null));
  }
}

/** @param {string} content @param {...Node} moreActions */
function text(content, ...moreActions) {
  const shown = el("div", {}, textBlock(content));
  const problem = problemLine();
  const toggle = actionButton("Show as Markdown", problem, async () => {
    const isRendered = Boolean(shown.querySelector(".markdown"));
    shown.replaceChildren(isRendered ? textBlock(content) : await render(content));
    toggle.textContent = isRendered ? "Show as Markdown" : "Show as text";
  });
  toggle.hidden = !/^#+ |```|\]\(|\*\*|^\|/m.test(content);
  const copy = copyButton("Copy", () => content);
  return tightStack(shown, el("div", { class: "row small" }, copy, toggle, ...moreActions), problem);
}

/** @param {any} contents */
function resource(contents) {
  if (!isObject(contents)) return textBlock(pretty(contents ?? null));
  const uri = textOf(contents.uri);
  const type = textOf(contents.mimeType);
  const name = decode(uri.split(/[?#]/)[0].split("/").pop() || "resource");
  const caption = quiet("p", uri);
  if (contents.text === undefined) return tightStack(caption, file(textOf(contents.blob), type, name));
  const content = textOf(contents.text);
  const picture = type === "image/svg+xml" && image(`data:${type},${encodeURIComponent(content.toWellFormed())}`, name);
  const download = downloadButton(name, () => content);
  return tightStack(caption, picture, text(content, download));
}

/** An SVG runs no script as an image. @param {string} source @param {string} name */
function image(source, name) {
  const node = el("img", { src: source, alt: `The returned ${name}` });
  node.addEventListener("error", () => node.replaceWith(quiet("p", "The browser cannot show this image.")));
  return node;
}

/** @param {string} base64 @param {string} mediaType @param {string} name */
function file(base64, mediaType, name) {
  let decoded;
  try {
    decoded = atob(base64);
  } catch {
    return el("p", { class: "problem" }, `The ${name} is not valid Base64. The raw JSON has it as it came.`);
  }
  const [, family, subtype] = /^(\w+)\/([\w.+-]+)/.exec(mediaType.toLowerCase()) ?? [];
  const source = `data:${family}/${subtype};base64,${base64}`;
  const fileName = name.includes(".") || !subtype ? name : `${name}.${subtype.split("+")[0]}`;
  const download = downloadButton(fileName, () => Uint8Array.from(decoded, (letter) => letter.charCodeAt(0)));
  return tightStack(
    family === "image" && image(source, name),
    family === "audio" && el("audio", { src: source, controls: true, "aria-label": `The returned ${name}` }),
    el("div", { class: "row small" }, download, quiet("span", `${mediaType} ${bytes(decoded.length)}`)),
  );
}

/** @param {any} link @param {string} view */
function resourceLink({ uri, name, title, description }, view) {
  const address = textOf(uri);
  const read = !isWebPage(address) && el("a", { href: linkTo("resources", address, view) }, "Open as a resource");
  return el(
    "div",
    { class: "card stack tight" },
    el("strong", {}, textOf(title ?? name)),
    description && el("p", {}, textOf(description)),
    row(outsideLink(address), read),
  );
}
