// Gives a script `tools`, `args`, `console` and timers, runs it, and reports how it ends. `engine.rs` calls this.
// A script can change any of it, and so harm only itself: the gateway checks all that it is sent.

/**
 * @typedef {{tool: string, body: string, error: Error, resolve: Function, reject: Function}} Call
 * @typedef {{readings: string[], lines: number, limits: Record<string, number>, only_checks: boolean}} Order
 */
(
  /** @type {(head: string, body: string) => void} */ send,
  /** @type {(code: string) => Function} */ compile,
  /** @type {string} */ orderText,
  /** @type {string} */ argsText,
  /** @type {boolean} */ argsHaveLongDigits,
) => {
  const MAX_LOG_CHARS = 65536;
  const MAX_MESSAGE_CHARS = 20000;
  const { parse, stringify, rawJSON } = /** @type {any} */ (JSON);
  /** @type {Order} */
  const order = parse(orderText);
  /** The calls that have no reply yet, by their numbers. @type {Map<number, Call>} */
  const calls = new Map();
  /** @type {Map<number, {due: number, run: () => void}>} */
  const timers = new Map();
  /** The promises that were rejected with no handler so far. @type {Map<unknown, unknown>} */
  const rejections = new Map();
  let callsMade = 0;
  let callsSent = 0;
  let callsAnswered = 0;
  let timersMade = 0;
  let loggedChars = 0;
  let hasEnded = false;
  /** @type {{value: unknown} | undefined} */
  let returned;

  /** An integer that a number would round becomes a BigInt. @param {string} json @param {boolean} hasLongDigits */
  function read(json, hasLongDigits) {
    /** @param {string} _ @param {unknown} value @param {{source: string}} context */
    const keepDigits = (_, value, context) =>
      typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context.source)
        ? BigInt(context.source)
        : value;
    return parse(json, hasLongDigits ? keepDigits : undefined);
  }

  /** Writes what JSON has no form for, which would otherwise become `{}`. @param {string} _ @param {any} value */
  function writable(_, value) {
    if (typeof value !== "object") return value;
    if (value instanceof Promise) throw new TypeError("a value holds a promise. Await it, or use Promise.all");
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    return value instanceof Error ? String(value) : value;
  }

  /** @param {unknown} value @returns {string} */
  function shown(value) {
    try {
      return typeof value === "object" && !(value instanceof Error) ? stringify(value, writable) : String(value);
    } catch {
      return Object.prototype.toString.call(value);
    }
  }

  /** @param {object} head @param {unknown} [body] */
  function end(head, body = null) {
    if (!hasEnded) send(stringify(head), stringify(body));
    hasEnded = true;
  }

  /** The engine throws `null` if it has no memory left for an error. @param {any} thrown @param {string} [limit] */
  function fail(thrown, limit) {
    const message = shown(thrown).slice(0, MAX_MESSAGE_CHARS).toWellFormed();
    if (thrown === null || message.startsWith("InternalError: out of memory")) limit = "memory";
    if (/^\w+Error: (Maximum call stack size exceeded|stack overflow)/.test(message)) limit = "stack";
    const line = /\bscript:(\d+)/.exec(thrown?.stack)?.[1];
    end({ kind: "fail", limit, message, line: line && Math.min(Number(line), order.lines) });
  }

  function sendCalls() {
    while (!hasEnded && callsSent < callsMade && callsSent - callsAnswered < order.limits.max_parallel) {
      const call = /** @type {Call} */ (calls.get(++callsSent));
      send(stringify({ kind: "call", id: callsSent, tool: call.tool }), call.body);
      call.body = "";
    }
  }

  /** @param {string} name */
  const toolNamed = (name) => (/** @type {unknown} */ given) =>
    new Promise((resolve, reject) => {
      // It is made now, so that its stack has the line of the call.
      const error = Object.assign(new Error(), { name: "ToolError" });
      const tool = name.slice(0, 200).toWellFormed();
      if (callsMade === order.limits.max_calls) return fail(error, "calls");
      const body = stringify(given ?? {}, writable);
      if (!body?.startsWith("{")) throw new TypeError(`${tool} takes one object, with each argument by its name`);
      calls.set(++callsMade, { tool, body, error, resolve, reject });
      sendCalls();
    });

  /** @param {number} id @param {string} form @param {string} body @param {boolean} hasLongDigits */
  function deliver(id, form, body, hasLongDigits) {
    const { tool, error, resolve, reject } = /** @type {Call} */ (calls.get(id));
    calls.delete(id);
    callsAnswered++;
    try {
      const value = read(body, hasLongDigits && form === "value");
      if (form === "error") reject(Object.assign(error, { message: `${tool}: ${value}` }));
      else resolve(form === "text" ? parsedIfJson(value, hasLongDigits) : value);
    } catch (thrown) {
      fail(thrown);
    }
  }

  /** @param {string} text @param {boolean} hasLongDigits */
  function parsedIfJson(text, hasLongDigits) {
    try {
      return read(text, hasLongDigits);
    } catch (thrown) {
      if (thrown instanceof SyntaxError) return text;
      throw thrown;
    }
  }

  /** @param {unknown[]} values */
  function log(...values) {
    if (loggedChars > MAX_LOG_CHARS || hasEnded) return;
    const line = values.map(shown).join(" ");
    // One character too many tells the gateway that the log is cut.
    send('{"kind":"log"}', stringify(line.slice(0, MAX_LOG_CHARS + 1 - loggedChars)));
    loggedChars += line.length + 1;
  }

  /** Whether it is one of the protocol's blocks that are not text. @param {any} value */
  function isMedia(value) {
    const areTexts = (/** @type {unknown[]} */ ...all) => all.every((it) => typeof it === "string");
    if (value?.type === "image" || value?.type === "audio") return areTexts(value.data, value.mimeType);
    if (value?.type === "resource_link") return areTexts(value.uri, value.name);
    return value?.type === "resource" && areTexts(value.resource?.uri, value.resource?.text ?? value.resource?.blob);
  }

  /** Each image or resource in the value becomes a block, and leaves a note in its place. @param {unknown} value */
  function succeed(value) {
    /** @type {unknown[]} */
    const blocks = [];
    /** @param {string} name @param {any} part */
    const withoutMedia = (name, part) => (isMedia(part) ? `[${part.type} ${blocks.push(part)}]` : writable(name, part));
    const text = typeof value === "string" ? value : (stringify(value, withoutMedia) ?? "null");
    end({ kind: "return", blocks }, text);
  }

  /** Returns the milliseconds for which there is nothing to do, or nothing once the script has ended. */
  function advance() {
    // Calls that wait are sent only now, when the replies so far have had their chance to end the script.
    sendCalls();
    try {
      if (calls.size === 0 && rejections.size > 0 && (returned || timers.size === 0)) throw [...rejections.values()][0];
      if (calls.size === 0 && returned) succeed(returned.value);
      if (calls.size === 0 && timers.size === 0) fail("", "promise");
      return hasEnded ? undefined : runNextTimer();
    } catch (thrown) {
      fail(thrown);
    }
  }

  function runNextTimer() {
    if (timers.size === 0) return Infinity;
    const [id, { due, run }] = [...timers].reduce((first, other) => (other[1].due < first[1].due ? other : first));
    const left = due - Date.now();
    if (left > 0) return left;
    timers.delete(id);
    run();
    return 0;
  }

  function compileFirstValid() {
    let mistake;
    for (const reading of order.readings) {
      try {
        return compile(`(async function ($isIdle) {${reading}\n})`);
      } catch (thrown) {
        mistake = thrown;
      }
    }
    throw mistake;
  }

  const isProbe = (/** @type {string} */ name) => name === "then" || name === "toJSON";
  const tools = new Proxy(
    {},
    { get: (_, name) => (typeof name !== "string" || isProbe(name) ? undefined : toolNamed(name)) },
  );
  const args = read(argsText, argsHaveLongDigits);

  async function run() {
    const body = compileFirstValid();
    if (order.only_checks) return null;
    let value = await body(() => callsMade + loggedChars === 0);
    if (typeof value === "function")
      value = await (/^[^(]*\(\s*tools\b/.test(value) ? value(tools, args) : value(args));
    return Array.isArray(value) && value.some((item) => item instanceof Promise) ? Promise.all(value) : value;
  }

  Object.assign(BigInt.prototype, {
    toJSON() {
      return rawJSON(String(this));
    },
  });
  Object.assign(globalThis, {
    tools,
    args,
    console: { log, info: log, warn: log, error: log, debug: log },
    /** @param {Function} callback @param {unknown} millis @param {unknown[]} values */
    setTimeout(callback, millis, ...values) {
      timers.set(++timersMade, { due: Date.now() + (Number(millis) || 0), run: () => callback(...values) });
      return timersMade;
    },
    clearTimeout: (/** @type {number} */ id) => void timers.delete(id),
    /** @param {unknown} promise @param {unknown} why @param {boolean} isHandled */
    $trackRejection: (promise, why, isHandled) =>
      void (isHandled ? rejections.delete(promise) : rejections.set(promise, why)),
  });
  run().then((value) => (returned = { value }), fail);
  return { advance, deliver };
};
