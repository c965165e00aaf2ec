// A conversation with the agent. It lives in this tab, and goes to the server with each turn.
import { ask, BROKE_OFF, send, storageKey, texts } from "../lib/api.js";
import { messageOf } from "../lib/dom.js";

/** @typedef {import("./transcript.js").Entry} Entry */
/** @typedef {import("./transcript.js").Reply} Reply */

/** @typedef {{prompt: string, isKnown: boolean, written: string}} Turn */

const LEFT = "This turn was stopped when the page was left.";
/** A page that is still there after this long has not been left. */
const LEAVING_MS = 10_000;

export class Conversation {
  /** What the model is told. @type {object[]} */
  #messages = [];
  /** The tools that run without a question. @type {string[]} */
  #always = [];
  /** The text that is being written. @type {Entry | undefined} */
  #answer;
  /** @type {Map<string, Entry>} */
  #calls = new Map();
  /** The running turn: its prompt, whether `#messages` has that, and what the model has written since. @type {Turn | undefined} */
  #turn;
  /** A browser breaks a page's requests as it leaves it, which is no fault of the network's. */
  #isLeaving = false;
  /** The prompt of a turn that was left before the model had said anything. */
  unanswered = "";
  #hasWarned = false;

  /** Takes up what this caller's last page had. @param {ReturnType<import("./transcript.js").transcript>} log @param {string} caller */
  constructor(log, caller) {
    this.log = log;
    this.key = storageKey(`chat of ${caller}`);
    const saved = JSON.parse(sessionStorage.getItem(this.key) ?? "{}");
    this.#messages = saved.messages ?? [];
    this.#always = saved.always ?? [];
    for (const entry of saved.entries ?? []) log.show(entry);
    this.#turn = saved.turn;
    if (saved.turn && !this.#stop(LEFT)) this.unanswered = saved.turn.prompt;
    for (const type of ["beforeunload", "pagehide"]) addEventListener(type, () => this.#turn && this.#leave());
  }

  clear() {
    this.#messages = [];
    this.#always = [];
    this.log.clear();
    this.#save();
  }

  /**
   * Returns whether the model now knows of the prompt. It does once it has answered or called a tool.
   * @param {string} prompt
   * @param {AbortSignal} signal
   */
  async turn(prompt, signal) {
    const turn = (this.#turn = { prompt, isKnown: false, written: "" });
    this.#isLeaving = false;
    this.log.show({ type: "user", text: prompt });
    /** @type {Entry | undefined} */
    let ending = { type: "error", text: BROKE_OFF };
    try {
      const body = { messages: this.#messages, prompt, always: this.#always };
      for await (const text of texts(await send("api/chat", { body, signal }))) {
        const event = JSON.parse(text);
        if (event.type === "error") ending = event;
        else this.#take(event, turn);
        if (event.type === "answer")
          ending = event.note ? { type: "note", text: event.note, isAside: true } : undefined;
      }
    } catch (error) {
      if (signal.aborted || this.#isLeaving) return this.#stop(signal.aborted ? "Stopped." : LEFT);
      ending = { type: "error", text: messageOf(error) };
    }
    this.#end(ending);
    return turn.isKnown;
  }

  /** Ends a turn that was stopped. What stays on screen of its answer, the model is told too. @param {string} note */
  #stop(note) {
    const { prompt, isKnown, written } = /** @type {Turn} */ (this.#turn);
    if (written && !isKnown) this.#messages.push({ role: "user", content: prompt });
    if (written)
      this.#messages.push({ role: "assistant", content: `${written}\n\n(The user stopped this answer here.)` });
    this.#end({ type: "note", text: note });
    return isKnown || Boolean(written);
  }

  #leave() {
    this.#save();
    this.#isLeaving = true;
    setTimeout(() => (this.#isLeaving = false), LEAVING_MS);
  }

  /** @param {any} event @param {Turn} turn */
  #take({ messages, ...event }, turn) {
    if (messages) {
      this.#messages = messages;
      Object.assign(turn, { isKnown: true, written: "" });
    }
    if (event.type === "text") turn.written = event.text;
    if (event.type === "text" || event.type === "answer") {
      this.#answer ??= { type: "answer" };
      this.log.show(Object.assign(this.#answer, { markdown: event.markdown }));
    } else if (event.type === "call") {
      this.#answer = undefined;
      this.#calls.set(event.id, event);
      this.log.show(event);
    } else if (event.type === "question") {
      this.#closeQuestions();
      this.log.show(Object.assign(event, { send: (/** @type {Reply} */ reply) => this.#reply(event, reply) }));
    } else if (event.type === "result") {
      const call = this.#calls.get(event.id);
      if (call) this.log.show(Object.assign(call, { text: event.text, state: event.failed ? "failed" : "done" }));
    } else {
      this.log.show({ ...event, isAside: Boolean(this.#answer) });
    }
  }

  /** @param {Entry} question @param {Reply} reply */
  async #reply(question, reply) {
    await ask("api/chat/reply", { id: question.id, reply });
    if (reply === "always" && question.tool) this.#always.push(question.tool);
    this.log.show(Object.assign(question, { reply, send: undefined }));
    if (!this.#turn) this.#save();
  }

  /** The server waits for one reply at a time, and for none once the turn has ended. */
  #closeQuestions() {
    const open = this.log.entries().filter((entry) => entry.send);
    for (const question of open) this.log.show(Object.assign(question, { send: undefined }));
  }

  /** @param {Entry | undefined} ending */
  #end(ending) {
    this.#closeQuestions();
    const unfinished = this.log.entries().filter((entry) => entry.type === "call" && !entry.state);
    for (const call of unfinished) this.log.show(Object.assign(call, { state: "stopped" }));
    if (ending) this.log.show(ending);
    this.#answer = undefined;
    this.#turn = undefined;
    this.#save();
  }

  #save() {
    const entries = this.log.entries();
    const state = { messages: this.#messages, always: this.#always, entries, turn: this.#turn };
    try {
      sessionStorage.setItem(this.key, JSON.stringify(state));
    } catch {
      const text = "This conversation is too long for the browser to keep. A reload would lose its latest turns.";
      if (!this.#hasWarned) this.log.show({ type: "note", text });
      this.#hasWarned = true;
    }
  }
}
