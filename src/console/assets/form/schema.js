// Works out what a JSON Schema asks for, through its references and combinations.
import { isObject, listOf, textOf } from "../lib/json.js";

/** References can form a cycle, and can multiply. One field follows at most this many. */
const MAX_STEPS = 500;

/**
 * One form that a value may take. `choices` are its values with their labels, if it has only some.
 * @typedef {Record<string, any> & {type?: string, choices?: {value: unknown, label: string}[]}} Variant
 */

/** @param {any} root @param {string} reference */
function lookUp(root, reference) {
  if (!reference.startsWith("#")) return {};
  const keys = reference.split("/").slice(1);
  const unescape = (/** @type {string} */ key) =>
    key.replaceAll("~1", "/").replaceAll("~0", "~").replaceAll("%20", " ");
  return keys.reduce((holder, key) => holder?.[unescape(key)], root);
}

/** A schema that asks for all that both do. Where they clash, the first one counts. @param {any} first @param {any} second */
function merge(first, second) {
  const merged = { ...second, ...first };
  if (isObject(first.properties) && isObject(second.properties)) {
    const names = Object.keys({ ...second.properties, ...first.properties });
    const both = (/** @type {string} */ name) => ({ allOf: [first.properties[name], second.properties[name]] });
    merged.properties = Object.fromEntries(names.map((name) => [name, both(name)]));
  }
  merged.required = [...listOf(first.required), ...listOf(second.required)];
  return merged;
}

/**
 * The alternatives of a schema, each with no reference or combination left at its top.
 * @param {unknown} schema
 * @param {unknown} root
 * @param {{steps: number}} budget
 * @returns {any[]}
 */
function alternatives(schema, root, budget) {
  if (!isObject(schema) || --budget.steps < 0) return [{}];
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  const expand = (/** @type {unknown} */ inner) => alternatives(inner, root, budget);
  let all = Array.isArray(own.type) ? own.type.map((type) => ({ ...own, type })) : [own];
  /** @param {any[]} others @param {(one: any, other: any) => any} combine */
  const cross = (others, combine) =>
    (all = all.flatMap((one) => others.map((other) => combine(one, other))).slice(0, MAX_STEPS));
  if (typeof $ref === "string") cross(expand(lookUp(root, $ref)), merge);
  for (const part of listOf(allOf)) cross(expand(part), merge);
  for (const choices of [listOf(anyOf), listOf(oneOf)].filter((list) => list.length > 0)) {
    cross(choices.flatMap(expand), (base, choice) => ({ ...merge(choice, base), outer: base, inner: choice }));
  }
  return all.length > 0 ? all : [{}];
}

/** @param {any} schema @returns {Variant} */
function variant(schema) {
  const implied = schema.properties ? "object" : schema.items && "array";
  const type = typeof schema.type === "string" ? schema.type : implied;
  if ("const" in schema) {
    return { ...schema, type, choices: [{ value: schema.const, label: textOf(schema.inner?.title ?? schema.const) }] };
  }
  /** @type {unknown[] | false} */
  const values = Array.isArray(schema.enum) ? schema.enum : type === "boolean" && [true, false];
  const labels = listOf(schema.enumNames);
  const choices = values ? values.map((value, index) => ({ value, label: textOf(labels[index] ?? value) })) : undefined;
  return { ...schema, type, choices };
}

/**
 * What a field needs to know of a schema.
 * @param {unknown} schema
 * @param {unknown} root
 * @returns {{variants: Variant[], isNullable: boolean, description: string, fallback: unknown}}
 */
export function shapeOf(schema, root) {
  const all = alternatives(schema, root, { steps: MAX_STEPS }).map(variant);
  const real = all.filter((one) => one.type !== "null");
  // The alternatives that only name values are offered as one list.
  const listed = real.filter((one) => one.choices);
  const joined = listed.slice(0, 1).map((first) => ({ ...first, choices: listed.flatMap((one) => one.choices ?? []) }));
  const variants = [...joined, ...real.filter((one) => !one.choices)];
  const sole = real.length === 1 ? real[0] : {};
  const about = { ...sole, ...(all[0].outer ?? all[0]), ...(isObject(schema) && schema) };
  return {
    variants: variants.length > 0 ? variants : [{ choices: [{ value: null, label: "null" }] }],
    isNullable: real.length > 0 && (real.length < all.length || about.nullable === true),
    description: textOf(about.description ?? ""),
    fallback: about.default,
  };
}

/** What to call a variant among its siblings. @param {Variant} one @param {unknown} root */
export function nameOf(one, root) {
  if (one.choices) return "one of a list";
  if (one.inner?.title) return textOf(one.inner.title);
  const properties = Object.entries(one.inner?.properties ?? one.properties ?? {});
  for (const [name, schema] of properties) {
    const { choices } = shapeOf(schema, root).variants[0];
    if (choices?.length === 1) return `${name}: ${textOf(choices[0].value)}`;
  }
  const required = listOf(one.inner?.required);
  const names = required.length > 0 ? required : properties.map(([name]) => name);
  return names.length > 0 ? `with ${names.slice(0, 4).map(textOf).join(", ")}` : (one.type ?? "JSON");
}

/**
 * The variant with its tags required. A tag is a member with one value, which tells the variant from
 * its siblings. It often has a default, and a server takes a value without it for the first variant.
 * @param {Variant} one
 * @param {Variant[]} siblings
 * @param {unknown} root
 * @returns {Variant}
 */
export function withTags(one, siblings, root) {
  const tags = Object.keys(isObject(one.properties) ? one.properties : {}).filter((name) => {
    const [member, ...others] = shapeOf(one.properties[name], root).variants;
    const isShared = siblings.some((other) => other !== one && other.properties?.[name]);
    return (
      others.length === 0 && member.choices?.length === 1 && ("const" in member || "default" in member || isShared)
    );
  });
  return { ...one, required: [...listOf(one.required), ...tags] };
}

const BOUNDS = [
  ["format", ""],
  ["minimum", "at least "],
  ["exclusiveMinimum", "above "],
  ["maximum", "at most "],
  ["exclusiveMaximum", "below "],
  ["maxLength", "length at most "],
  ["minItems", "items at least "],
  ["maxItems", "items at most "],
  ["pattern", "matching "],
];

/** A variant's type and bounds in words. The server enforces them. @param {Variant} one */
export function boundsOf(one) {
  const given = BOUNDS.filter(([key]) => one[key] !== undefined && typeof one[key] !== "boolean");
  return [one.type ?? (one.choices ? "choice" : "JSON"), ...given.map(([key, words]) => words + textOf(one[key]))];
}
