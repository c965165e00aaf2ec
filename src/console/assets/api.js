// Every URL is relative to this page, so that a proxy's path prefix is kept.

export const mcpUrl = new URL("../mcp", location.href).href;
const TOKEN_KEY = `toolgate token for ${mcpUrl}`;

export const token = () => sessionStorage.getItem(TOKEN_KEY) ?? "";

/** @param {string} value */
export const setToken = (value) => sessionStorage.setItem(TOKEN_KEY, value);

/** @param {string} text */
export const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Yields the reply's JSON, or each event of its stream.
 * @param {string} url
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<any>}
 */
export async function* send(url, body, signal) {
  const headers = new Headers({ Accept: "application/json, text/event-stream", "Content-Type": "application/json" });
  if (token()) headers.set("Authorization", `Bearer ${token()}`);
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  if (!response.ok) {
    const reply = await response.json().catch(() => null);
    throw new Refusal(response.status, reply?.error?.message ?? `The server answered ${response.status}`);
  }
  if (!response.body || !response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
    yield await response.json();
    return;
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (/^data: ?\{/.test(line)) yield JSON.parse(line.slice(5));
  }
}

/** @param {string} url @param {object} [body] */
export const ask = async (url, body) => (await send(url, body).next()).value;

/** @param {string} method @param {object} params */
export const request = (method, params) => ({ jsonrpc: "2.0", id: 1, method, params });
