// The conversation as the user sees it.
import { el, fill, row } from "../lib/dom.js";
import { parse, pretty } from "../lib/json.js";
import { markdownOf } from "../lib/markdown.js";
import { actionButton, badge, foldout, problemLine, textBlock } from "../lib/widgets.js";

/**
 * @typedef {object} Entry
 * @property {"user" | "answer" | "call" | "question" | "note" | "error"} type
 * @property {string} [text] For a call, its result.
 * @property {import("../lib/markdown.js").Piece[]} [markdown]
 * @property {string} [tool]
 * @property {string} [arguments]
 * @property {keyof STATES} [state]
 * @property {boolean} [isAside] It is a note on an answer, and must not move the reader away from that answer's start.
 * @property {string} [id]
 * @property {boolean} [offers_always]
 * @property {Reply} [reply]
 * @property {(reply: Reply) => Promise<void>} [send] A question has this while it waits for a reply.
 */

/** @typedef {keyof REPLIES} Reply */

/** Each reply's button, and what is shown once it has been given. */
const REPLIES = {
  yes: ["Allow", "Allowed"],
  always: ["Always allow this tool", "Allowed for this conversation"],
  no: ["Refuse", "Refused"],
};

const STATES = {
  running: ["Running…", "busy"],
  done: ["Done", "good"],
  failed: ["Failed", "bad"],
  stopped: ["Stopped. It may still finish", ""],
};

/** @param {string} written */
function readable(written) {
  try {
    return pretty(parse(written));
  } catch {
    return written;
  }
}

/** @param {Entry} question @returns {import("../lib/dom.js").Child[]} */
function questionOf({ text, offers_always, reply, send }) {
  const asked = textBlock(text ?? "");
  if (!send) return [asked, row(badge(reply ? REPLIES[reply][1] : "Not answered"))];
  const problem = problemLine();
  /** @type {Reply[]} */
  const choices = offers_always ? ["yes", "always", "no"] : ["yes", "no"];
  const buttons = choices.map((choice) => actionButton(REPLIES[choice][0], problem, () => send(choice)));
  return [asked, row(...buttons), problem];
}

/** @param {Entry} entry @returns {import("../lib/dom.js").Child[]} */
function contentOf(entry) {
  const { text, markdown } = entry;
  if (markdown) return [markdownOf(markdown)];
  if (entry.type === "question") return questionOf(entry);
  if (entry.type !== "call") return [text];
  const [state, tone] = STATES[entry.state ?? "running"];
  const result = text !== undefined && foldout("Result", () => textBlock(text), entry.state === "failed");
  return [row(el("code", {}, entry.tool), badge(state, tone)), textBlock(readable(entry.arguments ?? "")), result];
}

export function transcript() {
  const node = el("div", { class: "transcript", role: "log", "aria-label": "Conversation", tabindex: "0" });
  /** @type {Map<Entry, HTMLElement>} */
  const shown = new Map();
  /** The entry whose start is kept in sight. @type {HTMLElement | undefined} */
  let followed;
  /** It is false from when the user scrolls until there is something new to read. */
  let isFollowing = true;
  for (const type of ["wheel", "touchmove", "keydown", "pointerdown"]) {
    node.addEventListener(type, () => (isFollowing = false), { passive: true });
  }
  const follow = () => {
    if (isFollowing && followed) node.scrollTop = followed.offsetTop - 12;
  };
  // While the page is hidden it has no size, and cannot be scrolled.
  new ResizeObserver(follow).observe(node);

  return {
    node,
    entries: () => [...shown.keys()],
    /** Adds an entry, or shows it anew after a change. @param {Entry} entry */
    show(entry) {
      let item = shown.get(entry);
      if (!item) {
        item = node.appendChild(el("div", { class: `said ${entry.type}` }));
        shown.set(entry, item);
        if (!entry.isAside) followed = item;
        isFollowing ||= !entry.isAside && entry.type !== "call";
      }
      fill(item, contentOf(entry));
      follow();
    },
    clear() {
      shown.clear();
      node.replaceChildren();
    },
  };
}
