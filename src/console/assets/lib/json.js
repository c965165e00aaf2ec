// JSON whose numbers keep every digit. A number that JavaScript would change is held as its text.

/** TypeScript does not know `rawJSON`, nor a reviver's third argument. @type {any} */
const json = JSON;

export const keepsDigits = typeof json.rawJSON === "function";

/** @param {string} _key @param {unknown} value @param {{source: string}} context */
const keepDigits = (_key, value, { source }) =>
  typeof value === "number" && String(value) !== source ? json.rawJSON(source) : value;

/** @param {string} text @returns {any} */
export const parse = (text) => json.parse(text, keepDigits);

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2);

/** The nearest number, for one that is only shown or measured. @param {any} value */
export const toNumber = (value) => Number(value?.rawJSON ?? value);

/** @param {unknown} value */
export function typeOf(value) {
  if (value === null) return "null";
  if (json.isRawJSON(value)) return "number";
  return Array.isArray(value) ? "array" : typeof value;
}

/** @param {unknown} value @returns {value is Record<string, any>} */
export const isObject = (value) => typeOf(value) === "object";

/** A server may send anything where a list belongs. @param {unknown} value @returns {any[]} */
export const listOf = (value) => (Array.isArray(value) ? value : []);

/** A text as it is, any other value as JSON, and nothing as an empty text. @param {unknown} value */
export const textOf = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/**
 * Whether two values are the same, whatever the order of their keys.
 * @param {any} one
 * @param {any} other
 * @returns {boolean}
 */
export function isSame(one, other) {
  const type = typeOf(one);
  if (type !== typeOf(other)) return false;
  if (type !== "object" && type !== "array") return JSON.stringify(one) === JSON.stringify(other);
  const keys = Object.keys(one);
  return keys.length === Object.keys(other).length && keys.every((key) => isSame(one[key], other[key]));
}
