// The console's MCP client for one view. It uses a session's stream where it can have one, and else
// plain requests to /mcp, on which a tool cannot ask questions.
import { BROKE_OFF, Refusal, send, serverUrl, texts } from "../lib/api.js";
import { parse } from "../lib/json.js";
import { answer } from "./questions.js";
import { openStream } from "./stream.js";
import { mayKeepAStream, noteUseOfThisTab, tabEvents } from "./tabs.js";

const CAPABILITIES = { elicitation: { form: {}, url: {} }, sampling: {} };

/**
 * @typedef {object} Pending
 * @property {(reply: any) => void} resolve
 * @property {(error: unknown) => void} reject
 * @property {((progress: any) => void) | undefined} onProgress
 * @property {import("./stream.js").Stream} [stream] The stream on which its reply will come.
 */

/** Fires "change" when a list may have changed, and "lost" when its stream has broken. */
export class Client extends EventTarget {
  /** @type {Promise<import("./stream.js").Stream | undefined> | undefined} */
  #stream;
  /** @type {Map<number, Pending>} */
  #pending = new Map();
  /** The server's open questions, by their ids. @type {Map<unknown, AbortController>} */
  #questions = new Map();
  #idsUsed = 0;
  /** An upstream may keep state for this session once a tool has been called. */
  hasCalled = false;

  /** @param {string} view @param {string} version */
  constructor(view, version) {
    super();
    this.view = view;
    this.version = version;
    tabEvents.addEventListener("yield", () => this.rest());
  }

  /**
   * Gives the whole reply, which may be a JSON-RPC error.
   * @param {string} method
   * @param {object} params
   * @param {{signal?: AbortSignal, onProgress?: (progress: any) => void}} options
   * @returns {Promise<any>}
   */
  request(method, params, { signal, onProgress } = {}) {
    const id = ++this.#idsUsed;
    const meta = onProgress && { _meta: { progressToken: id } };
    const message = { jsonrpc: "2.0", id, method, params: { ...params, ...meta } };
    this.hasCalled ||= method === "tools/call";
    if (!method.endsWith("/list")) noteUseOfThisTab();
    const replied = new Promise((resolve, reject) => {
      /** @type {Pending} */
      const pending = { resolve, reject, onProgress };
      this.#pending.set(id, pending);
      const sent = this.#send(message, pending, signal).catch(reject);
      signal?.addEventListener("abort", async () => {
        reject(signal.reason);
        await sent;
        const cancellation = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: id } };
        // A stream that takes no cancellation is closed, which cancels its calls too.
        pending.stream?.post(cancellation).catch(pending.stream.close);
      });
    });
    return replied.finally(() => {
      this.#pending.delete(id);
      if (!mayKeepAStream()) this.rest();
    });
  }

  /** Gives the stream's connection back to the browser, unless a request is running. */
  rest() {
    if (this.#pending.size > 0) return;
    this.#stream?.then((stream) => stream?.close());
    this.#stream = undefined;
  }

  /** Whether changes are being announced. */
  isListening = async () => Boolean(await this.#stream);

  /** @param {object} message @param {Pending} pending @param {AbortSignal} [signal] */
  async #send(message, pending, signal) {
    pending.stream = await (mayKeepAStream() ? (this.#stream ??= this.#open()) : this.#stream);
    signal?.throwIfAborted();
    try {
      if (pending.stream) return await pending.stream.post(message);
    } catch (error) {
      // Another replica got the message, and has not run it.
      if (!(error instanceof Refusal && error.status === 404)) throw error;
    }
    pending.stream = undefined;
    const response = await send(serverUrl("mcp", this.view), { body: message, signal });
    for await (const text of texts(response)) this.#receive(parse(text));
    throw new Error(BROKE_OFF);
  }

  async #open() {
    /** @type {import("./stream.js").Stream | undefined} */
    let stream;
    try {
      stream = await openStream(this.view, (message) => this.#receive(message, stream));
      const clientInfo = { name: "toolgate console", version: this.version };
      const params = { protocolVersion: "2025-11-25", capabilities: CAPABILITIES, clientInfo };
      // The reply waits for slow upstreams, and holds nothing that is needed here.
      await stream.post({ jsonrpc: "2.0", id: 0, method: "initialize", params });
      await stream.post({ jsonrpc: "2.0", method: "notifications/initialized" });
      const opened = stream;
      opened.ended.then(() => this.#forget(opened));
      return opened;
    } catch {
      // The plain request that follows will meet the same cause, and report it.
      stream?.close();
      setTimeout(() => (this.#stream = undefined));
      return undefined;
    }
  }

  /** @param {import("./stream.js").Stream} ended */
  async #forget(ended) {
    for (const pending of this.#pending.values()) if (pending.stream === ended) pending.reject(new Error(BROKE_OFF));
    for (const question of this.#questions.values()) question.abort();
    if ((await this.#stream) !== ended) return;
    this.#stream = undefined;
    this.dispatchEvent(new Event("lost"));
  }

  /** @param {any} message @param {import("./stream.js").Stream} [stream] */
  #receive(message, stream) {
    const { id, method, params } = message;
    if (!method) this.#pending.get(id)?.resolve(message);
    else if (id !== undefined && stream) this.#answer(message, stream);
    else if (method === "notifications/progress") this.#pending.get(params.progressToken)?.onProgress?.(params);
    else if (method === "notifications/cancelled") this.#questions.get(params.requestId)?.abort();
    else if (method.endsWith("/list_changed")) this.dispatchEvent(new Event("change"));
  }

  /** @param {any} question @param {import("./stream.js").Stream} stream */
  async #answer({ id, method, params }, stream) {
    const withdrawn = new AbortController();
    this.#questions.set(id, withdrawn);
    const reply = await answer(method, params ?? {}, withdrawn.signal);
    this.#questions.delete(id);
    if (!withdrawn.signal.aborted) await stream.post({ jsonrpc: "2.0", id, ...reply }).catch(stream.close);
  }
}
