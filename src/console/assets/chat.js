// The Chat page. The conversation lives here, and goes to the server with each turn.
import { send } from "./api.js";
import { el, messageOf, submitOnEnter } from "./dom.js";

/**
 * @param {HTMLElement} page
 * @param {string | null} whyOff
 */
export function chatPage(page, whyOff) {
  page.replaceChildren(el("h2", {}, "Chat"));
  if (whyOff) return page.append(el("p", {}, whyOff));

  const log = el("div", { role: "log" });
  const field = submitOnEnter(el("textarea", { id: "message", rows: "2", required: "" }));
  const stop = el("button", { type: "button", hidden: "" }, "Stop");
  const reset = el("button", { type: "button" }, "New conversation");
  const status = el("span", { class: "quiet", role: "status" });
  const actions = el("div", { class: "row" }, el("button", { class: "primary" }, "Send"), stop, reset, status);
  const form = el("form", {}, el("label", { for: "message" }, "Message"), field, actions);
  page.append(log, form);

  /** @type {object[]} */
  let messages = [];
  let running = new AbortController();
  /** @type {Map<string, HTMLDetailsElement>} */
  const calls = new Map();
  const say = (/** @type {string} */ kind, /** @type {string} */ text) => log.append(el("p", { class: `said ${kind}` }, text));

  /** @param {any} event */
  function show(event) {
    if (event.type === "call") {
      const call = el("details", {}, el("summary", { class: "quiet" }, `${event.tool} ${event.arguments}`));
      calls.set(event.id, log.appendChild(call));
    } else if (event.type === "result") {
      calls.get(event.id)?.append(el("pre", { tabindex: "0" }, event.text));
      if (event.failed) calls.get(event.id)?.firstElementChild?.prepend(el("span", { class: "failed" }, "Failed: "));
    } else {
      messages = event.messages ?? messages;
      say(event.type === "error" ? "failed" : event.type === "note" ? "quiet" : "", event.text);
    }
    form.scrollIntoView({ block: "nearest" });
  }

  stop.addEventListener("click", () => running.abort());
  reset.addEventListener("click", () => {
    messages = [];
    calls.clear();
    log.replaceChildren();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const prompt = field.value.trim();
    if (!prompt || !stop.hidden) return;
    running = new AbortController();
    say("user", prompt);
    [field.value, stop.hidden, reset.hidden, status.textContent] = ["", false, true, "Working…"];
    let last = "";
    try {
      for await (const step of send("api/chat", { messages, prompt }, running.signal)) {
        show(step);
        last = step.type;
      }
      if (last !== "answer" && last !== "error") throw new Error("The reply broke off.");
    } catch (error) {
      show({ type: "error", text: running.signal.aborted ? "Stopped." : messageOf(error) });
    }
    // A failed turn is not part of the conversation, so its words come back for another try.
    if (last !== "answer") field.value ||= prompt;
    [stop.hidden, reset.hidden, status.textContent] = [true, false, ""];
    field.focus();
  });
}
