// The values that a record of the audit does not hold as its caller sent them. They are taken out of a
// call that is loaded, and must be entered again.
import { isObject } from "../lib/json.js";

/** @typedef {(string | number)[]} Path */
/** @typedef {{path: Path, why: string}} Gap */

const MARKERS = /\(redacted\)|\(hidden\)|\[masked:\w+\]/;

/** Why this value is not the one that was sent, if it is not. @param {unknown} value */
export function flawOf(value) {
  if (isObject(value) && Object.hasOwn(value, "$cut")) return "was cut";
  return typeof value === "string" && MARKERS.test(value) ? "was redacted" : undefined;
}

/** @param {any} value @param {Path} path @param {Gap[]} gaps @returns {any} */
function without(value, path, gaps) {
  const why = MARKERS.test(String(path.at(-1))) ? "was redacted" : flawOf(value);
  if (why) return void gaps.push({ path, why });
  // An item keeps its place in its list, as an empty text.
  if (Array.isArray(value)) return value.map((item, index) => item && (without(item, [...path, index], gaps) ?? ""));
  if (!isObject(value)) return value;
  const members = Object.entries(value).map(([name, member]) => [name, without(member, [...path, name], gaps)]);
  return Object.fromEntries(members.filter(([, member]) => member !== undefined));
}

/**
 * A record's arguments without the values that cannot be sent again.
 * @param {Record<string, unknown>} recorded
 * @param {string[]} pinned The arguments that a rule set in that call.
 */
export function findGaps(recorded, pinned) {
  const entries = Object.entries(recorded);
  /** @type {Gap[]} */
  const gaps = entries.flatMap(([name]) => (pinned.includes(name) ? [{ path: [name], why: "was set by a rule" }] : []));
  const callers = Object.fromEntries(entries.filter(([name]) => !pinned.includes(name)));
  return { values: without(callers, [], gaps) ?? {}, gaps };
}

/** @param {Gap} gap @param {any} values */
export function isFilled({ path }, values) {
  const value = path.reduce((holder, key) => holder?.[key], values);
  return value !== undefined && value !== "" && !flawOf(value);
}

/** The field that holds the value at a path, or else the nearest one around it. @param {HTMLElement} form @param {Path} path */
export function fieldAt(form, path) {
  /** @type {HTMLElement | undefined} */
  let found;
  for (const key of path) {
    const within = /** @type {HTMLElement[]} */ ([...(found ?? form).querySelectorAll(".field")]);
    const own = within.filter((field) => (field.parentElement?.closest(".field") ?? undefined) === found);
    const next = typeof key === "number" ? own[key] : own.find((field) => field.dataset.name === key);
    if (!next) break;
    found = next;
  }
  return found;
}
