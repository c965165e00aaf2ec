// The controls that hold one value: a text, a number, a choice, or any JSON.
import { el, messageOf } from "../lib/dom.js";
import { isSame, parse, pretty, textOf, typeOf } from "../lib/json.js";

/**
 * @typedef {object} Control
 * @property {HTMLElement} node
 * @property {(faults: Fault[]) => unknown} read Gives undefined if nothing was entered.
 * @property {(value: any) => void} write
 * @property {unknown} [empty] What it sends if nothing was entered, and the user wants it sent even so.
 */

/** With `isBlank` a value is only missing, and nothing that was entered is lost. @typedef {{node: HTMLElement, message: string, isBlank?: boolean}} Fault */

/** These never hold a line break, so Enter may run the form. */
const ONE_LINE_FORMATS = [
  "uri",
  "url",
  "email",
  "date",
  "time",
  "date-time",
  "duration",
  "uuid",
  "hostname",
  "ipv4",
  "ipv6",
];

/** @param {import("./schema.js").Variant} schema @returns {Control} */
export function textControl(schema) {
  const node = ONE_LINE_FORMATS.includes(schema.format) ? el("input") : el("textarea", { rows: "1" });
  // A phone would otherwise change what is typed.
  node.spellcheck = false;
  node.autocapitalize = "off";
  return { node, empty: "", read: () => node.value || undefined, write: (value) => (node.value = textOf(value)) };
}

/**
 * It is a text field, since a number field rounds long numbers and changes under the mouse wheel.
 * @returns {Control}
 */
export function numberControl() {
  const node = el("input", { class: "number", autocomplete: "off" });
  /** @param {Fault[]} faults */
  const read = (faults) => {
    const text = node.value.trim();
    if (/^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(text)) return parse(text);
    if (text) faults.push({ node, message: "Write a number such as 42, -0.5 or 1e6." });
    return undefined;
  };
  return { node, read, write: (value) => (node.value = textOf(value)) };
}

/** @param {{value: unknown, label: string}[]} choices @returns {Control} */
export function choiceControl(choices) {
  const options = choices.map(({ label }) => el("option", {}, label || "(empty text)"));
  const node = el("select", {}, el("option"), ...options);
  return {
    node,
    read: () => choices[node.selectedIndex - 1]?.value,
    write: (value) => (node.selectedIndex = choices.findIndex((choice) => isSame(choice.value, value)) + 1),
  };
}

/** @param {string} [type] The type that the value must have. @returns {Control} */
export function jsonControl(type) {
  const placeholder = type === "object" ? '{"name": "value"}' : 'Any JSON, such as "text", 5 or [1, 2]';
  const node = el("textarea", { class: "code", rows: "2", spellcheck: "false", autocapitalize: "off", placeholder });
  /** @param {Fault[]} faults */
  const read = (faults) => {
    if (!node.value.trim()) return undefined;
    try {
      const value = parse(node.value.trim());
      if (!type || typeOf(value) === type) return value;
      faults.push({ node, message: `Write a JSON ${type}.` });
    } catch (error) {
      const advice = /[“”]/.test(node.value) ? "Use straight quotes." : messageOf(error);
      faults.push({ node, message: `This is not valid JSON. ${advice}` });
    }
    return undefined;
  };
  return {
    node,
    empty: type === "object" ? {} : undefined,
    read,
    write: (value) => (node.value = pretty(value) ?? ""),
  };
}
