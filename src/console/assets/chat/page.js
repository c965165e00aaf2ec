// The Chat page.
import { storageKey } from "../lib/api.js";
import { button, el, fill, row, setEnabled } from "../lib/dom.js";
import { Conversation } from "./conversation.js";
import { transcript } from "./transcript.js";

/** @type {import("../pages.js").MakePage} */
export function chatPage(page, session) {
  if (session.chat_is_off) {
    fill(page, [el("h2", {}, "Chat"), el("p", { class: "notice" }, session.chat_is_off)]);
    return () => {};
  }
  const log = transcript();
  const conversation = new Conversation(log, session.caller);
  /** @type {AbortController | undefined} */
  let running;
  const field = el("textarea", {
    rows: "2",
    "aria-label": "Message",
    placeholder: "Ask something. Shift+Enter starts a new line",
  });
  const draftKey = storageKey(`draft of ${session.caller}`);
  /** @param {string} text */
  const setDraft = (text) => sessionStorage.setItem(draftKey, (field.value = text));
  const keepDraft = () => sessionStorage.setItem(draftKey, field.value);
  setDraft([conversation.unanswered, sessionStorage.getItem(draftKey)].filter(Boolean).join("\n"));
  field.addEventListener("input", keepDraft);
  const submit = el("button", { class: "primary" }, "Send");
  const stop = button("Stop", () => running?.abort(), { "aria-disabled": "true" });
  const reset = button("New conversation", () => conversation.clear());
  const status = el("span", { class: "quiet", role: "status" });
  const form = el("form", { class: "stack tight" }, field, row(submit, stop, reset, status));
  fill(page, [el("h2", {}, "Chat"), log.node, form]);

  /** @param {AbortController | undefined} now */
  const setRunning = (now) => {
    running = now;
    setEnabled(stop, now);
    setEnabled(submit, !now);
    setEnabled(reset, !now);
    log.node.ariaBusy = String(Boolean(now));
    status.textContent = now ? "Working…" : "";
  };
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const prompt = field.value.trim();
    if (!prompt || running) return;
    const turn = new AbortController();
    setDraft("");
    setRunning(turn);
    const isKnownToModel = await conversation.turn(prompt, turn.signal);
    setRunning(undefined);
    if (!isKnownToModel) setDraft([prompt, field.value].filter(Boolean).join("\n"));
    field.focus();
  });
  return () => field.focus();
}
