// One session over the legacy SSE transport. A browser opens only six connections to a server, and
// this transport needs just one for any number of running calls.
import { send, serverUrl, texts } from "../lib/api.js";
import { parse } from "../lib/json.js";

/** A stream that has not begun by then is held back by a proxy. */
const OPENING_MS = 5000;

/**
 * @typedef {object} Stream
 * @property {(message: object) => Promise<unknown>} post
 * @property {() => void} close
 * @property {Promise<unknown>} ended
 */

/**
 * @param {string} view
 * @param {(message: any) => void} receive
 * @returns {Promise<Stream>}
 */
export async function openStream(view, receive) {
  const url = serverUrl("sse", view);
  // A proxy in front of replicas routes by this header, and so sends the posts after the stream.
  const headers = { "Mcp-Session-Id": `console-${Math.random()}` };
  const closing = new AbortController();
  const timer = setTimeout(() => closing.abort(), OPENING_MS);
  const events = texts(await send(url, { headers, signal: closing.signal }));
  const endpoint = new URL((await events.next()).value, url).href;
  clearTimeout(timer);
  const read = async () => {
    for await (const text of events) receive(parse(text));
  };
  return {
    post: (body) => send(endpoint, { body, headers }),
    close: () => closing.abort(),
    ended: read().catch(() => closing.abort()),
  };
}
