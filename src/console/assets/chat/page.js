// The Chat page.
import { button, el, fill, row } from "../lib/dom.js";
import { Conversation } from "./conversation.js";
import { transcript } from "./transcript.js";

/** @param {HTMLElement} page @param {import("../main.js").Session} session @returns {import("../main.js").Show} */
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
  const submit = el("button", { class: "primary" }, "Send");
  const stop = button("Stop", () => running?.abort(), { disabled: true });
  const reset = button("New conversation", () => conversation.clear());
  const status = el("span", { class: "quiet", role: "status" });
  const form = el("form", { class: "stack tight" }, field, row(submit, stop, status));
  fill(page, [el("div", { class: "row spread" }, el("h2", {}, "Chat"), reset), log.node, form]);

  /** @param {AbortController | undefined} now */
  const setRunning = (now) => {
    running = now;
    stop.disabled = !now;
    submit.disabled = Boolean(now);
    reset.disabled = Boolean(now);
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
    field.value = "";
    setRunning(turn);
    const isKnownToModel = await conversation.turn(prompt, turn.signal);
    setRunning(undefined);
    if (!isKnownToModel) field.value ||= prompt;
    field.focus();
  });
  return () => field.focus();
}
