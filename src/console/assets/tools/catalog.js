// Keeps one view's list of tools, resources or prompts current.
import { ask, serverUrl } from "../lib/api.js";
import { messageOf } from "../lib/dom.js";
import { isObject, listOf, textOf } from "../lib/json.js";
import { sizeOf } from "./kinds.js";

/** A server could name further pages without end. */
const MAX_PAGES = 50;

/** @typedef {{name: string, item: any, size: number, words: string}} Entry */

/** Fires "change" whenever its fields have changed. */
export class Catalog extends EventTarget {
  /** @type {Entry[]} */
  entries = [];
  /** False until the upstreams that are starting have been waited for. */
  isSettled = false;
  hasMore = false;
  problem = "";
  #latest = 0;

  /** @param {import("./client.js").Client} client @param {import("./kinds.js").Kind} kind */
  constructor(client, kind) {
    super();
    this.client = client;
    this.kind = kind;
  }

  async refresh() {
    const turn = ++this.#latest;
    if (!this.isSettled && this.kind.noun === "tool") this.#showKnownTools();
    const [outcome] = await Promise.allSettled([this.#listAll()]);
    if (turn !== this.#latest) return;
    this.problem = outcome.status === "rejected" ? messageOf(outcome.reason) : "";
    if (outcome.status === "fulfilled") {
      this.isSettled = true;
      this.#take(outcome.value);
    }
    this.dispatchEvent(new Event("change"));
  }

  /** MCP's own list waits for slow upstreams, and reports any failure. This one does neither. */
  async #showKnownTools() {
    const known = await ask(serverUrl("console/api/tools", this.client.view)).catch(() => null);
    if (!known || this.isSettled) return;
    this.#take(known.tools);
    this.dispatchEvent(new Event("change"));
  }

  async #listAll() {
    const pages = [];
    this.hasMore = false;
    for (const [method, key] of this.kind.lists) {
      let cursor;
      do {
        const { result, error } = await this.client.request(method, { cursor });
        if (error) throw new Error(textOf(error.message));
        pages.push(listOf(result[key]));
        cursor = result.nextCursor;
      } while (cursor && pages.length < MAX_PAGES);
      this.hasMore ||= Boolean(cursor);
    }
    return pages.flat();
  }

  /** @param {unknown[]} items */
  #take(items) {
    this.entries = items.filter(isObject).map((item) => {
      const name = this.kind.nameOf(item);
      const words = [name, item.name, item.title, item.description].map(textOf).join(" ").toLowerCase();
      return { name, item, size: sizeOf(item), words };
    });
  }
}
