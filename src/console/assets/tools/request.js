// A form that sends one request at a time: its Run and Stop buttons, its shortcut, and its outcome.
import { Refusal } from "../lib/api.js";
import { button, el, messageOf, row, setEnabled } from "../lib/dom.js";
import { outcomePanel } from "./outcome.js";

/** Run stays off for at least this long, so that a bouncing key or finger makes one call. */
const SHORTEST_RUN_MS = 300;

/**
 * @typedef {object} Request
 * @property {string} verb
 * @property {string} method
 * @property {() => import("./client.js").Client} client
 * @property {() => object | undefined} readParams Gives nothing while a field is wrong.
 * @property {import("../lib/dom.js").Child[]} fields
 * @property {import("../lib/dom.js").Child[]} actions The buttons beside Run and Stop.
 * @property {() => void} onBegin
 * @property {(report: any) => void} [onProgress]
 * @property {() => void} onEnd
 */

/** @param {Request} request */
export function requestForm({ verb, method, client, readParams, fields, actions, onBegin, onProgress, onEnd }) {
  /** @type {AbortController | undefined} */
  let running;
  const outcome = outcomePanel();
  const run = el("button", { class: "primary" }, verb);
  const stop = button("Stop", () => running?.abort(), { "aria-disabled": "true" });
  const hint = el("span", { class: "quiet keys" }, "Ctrl+Enter");
  const form = el("form", { class: "stack", novalidate: true }, ...fields, row(run, stop, ...actions, hint));

  /** @param {object} params */
  const send = async (params) => {
    const { signal } = (running = new AbortController());
    const sender = client();
    setEnabled(stop, true);
    onBegin();
    outcome.begin();
    try {
      const reply = await sender.request(method, params, { signal, onProgress: onProgress ?? outcome.showProgress });
      outcome.showReply(reply, sender.view);
    } catch (error) {
      const wasRefused = error instanceof Refusal && error.status < 500;
      if (signal.aborted) outcome.showStopped();
      else outcome.showNoReply(`${messageOf(error)} ${wasRefused ? "Nothing was run." : "The call may have run."}`);
    }
    running = undefined;
    setEnabled(stop, false);
    onEnd();
  };
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const params = !run.ariaDisabled && readParams();
    if (!params) return;
    setEnabled(run, false);
    await Promise.all([send(params), new Promise((resolve) => setTimeout(resolve, SHORTEST_RUN_MS))]);
    setEnabled(run, true);
  });

  return {
    form,
    outcome: outcome.node,
    isRunning: () => Boolean(running),
    /** Has Ctrl+Enter send the request from anywhere in this node. @param {HTMLElement} node */
    withShortcut(node) {
      node.addEventListener("keydown", (event) => {
        if (event.key !== "Enter") return;
        const isShortcut = event.ctrlKey || event.metaKey;
        if (isShortcut || (event.repeat && !(event.target instanceof HTMLTextAreaElement))) event.preventDefault();
        if (isShortcut && !event.repeat) form.requestSubmit();
      });
      return node;
    },
  };
}
