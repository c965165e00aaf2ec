// A form's fields, made from a JSON Schema. Objects, lists and alternatives hold further fields.
import { button, el, fill, newId, row, tightStack } from "../lib/dom.js";
import { isObject, isSame, listOf, textOf, typeOf } from "../lib/json.js";
import { fileControl, fileFormOf } from "./file.js";
import { choiceControl, jsonControl, numberControl, textControl } from "./scalars.js";
import { boundsOf, nameOf, shapeOf, withTags } from "./schema.js";

/** @typedef {import("./scalars.js").Control} Control */
/** @typedef {import("./schema.js").Variant} Variant */
/** @typedef {{root: unknown, name: string, depth: number, isRequired: boolean}} Place */

/** A schema can refer to itself, so a deeper object is made only when the user asks for it. */
const MAX_OPEN_DEPTH = 3;

/** @param {Variant[]} variants @param {Place} place @returns {Control} */
export function control(variants, place) {
  const fileForm = place.depth > 0 && fileFormOf(variants);
  if (fileForm) return fileControl(fileForm, place.name);
  if (variants.length > 1) return unionControl(variants, place);
  const [schema] = variants;
  if (schema.choices) return choiceControl(schema.choices);
  if (schema.type === "string") return textControl(schema);
  if (schema.type === "number" || schema.type === "integer") return numberControl();
  if (schema.type === "array") return listControl(schema, place);
  const namesNoMember = !isObject(schema.properties) || (place.depth > 0 && isOpenAndBare(schema));
  if (namesNoMember) return jsonControl(schema.type === "object" ? "object" : undefined);
  return place.depth === 0 ? objectControl(schema, place) : addable(() => objectControl(schema, place), place);
}

/** Whether an object names no member, and may have any. @param {Variant} schema */
const isOpenAndBare = (schema) => Object.keys(schema.properties).length === 0 && schema.additionalProperties !== false;

/** Sets these members of a control's object, and keeps its others. @param {Control} inner @param {unknown} members */
function writeOver(inner, members) {
  const held = inner.read([]);
  inner.write(isObject(held) && isObject(members) ? { ...held, ...members } : members);
}

/** @param {string} text @param {string} label */
function checkbox(text, label) {
  const input = el("input", { type: "checkbox", "aria-label": label });
  return { input, node: el("label", { class: "check quiet" }, input, text) };
}

/** A control with its name, its description, and the ways to send null or nothing. @param {unknown} schema @param {Place} place @returns {Control} */
function field(schema, place) {
  const { name, isRequired } = place;
  const { variants, isNullable, description, fallback } = shapeOf(schema, place.root);
  const inner = control(variants, place);
  const isGroup = inner.node instanceof HTMLDivElement;
  const label = el(isGroup ? "span" : "label", { id: newId(), class: "name" }, name);
  const about = el("p", { id: newId(), class: "quiet plain" }, description);
  inner.node.id = newId();
  inner.node.setAttribute("aria-describedby", about.id);
  if (isGroup) inner.node.role = "group";
  if (isGroup) inner.node.setAttribute("aria-labelledby", label.id);
  else label.setAttribute("for", inner.node.id);

  const hints = [
    isRequired && place.depth > 0 ? "required" : "optional",
    ...(variants.length === 1 ? boundsOf(variants[0]) : []),
    ...(fallback === undefined ? [] : [`default ${JSON.stringify(fallback)}`]),
  ];
  const asNull = checkbox("null", `Send ${name} as null`);
  const asEmpty = checkbox("send if empty", `Send ${name} even if empty`);
  const mayBeEmpty = (/** @type {Variant} */ one) => one.type === "array" || (one.type === "string" && !one.choices);
  const offersEmpty =
    inner.empty !== undefined || (variants.length > 1 && "empty" in inner && variants.some(mayBeEmpty));
  asEmpty.node.hidden = !offersEmpty;
  const showNull = () => (inner.node.hidden = asNull.input.checked);
  asNull.input.addEventListener("change", showNull);
  const head = [label, el("span", { class: "quiet hints" }, hints.join(", ")), asEmpty.node, isNullable && asNull.node];
  const onlyChoice =
    variants.length === 1 && variants[0].choices?.length === 1 ? variants[0].choices[0].value : undefined;
  const first = onlyChoice === undefined ? (fallback ?? undefined) : onlyChoice;
  if (isRequired && first !== undefined) writeOver(inner, first);

  return {
    node: el("div", { class: "field", "data-name": name }, row(...head), about, inner.node),
    read(faults) {
      if (asNull.input.checked) return null;
      const value = inner.read(faults);
      if (value !== undefined || !(isRequired || asEmpty.input.checked)) return value;
      if (asEmpty.input.checked && inner.empty !== undefined) return inner.empty;
      const advice = inner.empty === undefined ? "" : ", or tick “send if empty”";
      faults.push({ node: inner.node, message: `Give a value for ${name}${advice}.`, isBlank: true });
      return undefined;
    },
    write(value) {
      asNull.input.checked = isNullable && value === null;
      inner.write(asNull.input.checked ? undefined : value);
      asEmpty.input.checked = value !== undefined && isSame(value, inner.empty);
      asEmpty.node.hidden = !offersEmpty && !asEmpty.input.checked;
      showNull();
    },
  };
}

/** @param {Variant} schema @param {Place} place @returns {Control} */
function objectControl(schema, place) {
  const required = listOf(schema.required);
  const fields = Object.entries(schema.properties).map(([name, property]) => {
    const inside = { ...place, name, depth: place.depth + 1, isRequired: required.includes(name) };
    return { name, ...field(property, inside) };
  });
  return {
    node: el("div", { class: place.depth > 0 ? "nested stack" : "stack" }, ...fields.map((one) => one.node)),
    read(faults) {
      const entries = fields.map((one) => [one.name, one.read(faults)]);
      return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
    },
    write(value) {
      const members = isObject(value) ? value : {};
      for (const one of fields) one.write(Object.hasOwn(members, one.name) ? members[one.name] : undefined);
    },
  };
}

/** An object that can be absent. A required one is there at first. @param {() => Control} make @param {Place} place @returns {Control} */
function addable(make, { name, depth, isRequired }) {
  /** @type {Control | undefined} */
  let inner;
  const holder = el("div");
  const toggle = button(`Add ${name}`, () => show(inner ? undefined : make()));
  const actions = el("div", { class: "row small" }, toggle);
  /** @param {Control | undefined} now */
  const show = (now) => {
    inner = now;
    fill(holder, [inner?.node]);
    toggle.textContent = `${inner ? "Remove" : "Add"} ${name}`;
    actions.hidden = isRequired && Boolean(inner);
  };
  if (isRequired && depth <= MAX_OPEN_DEPTH) show(make());
  return {
    node: tightStack(actions, holder),
    read: (faults) => inner?.read(faults),
    write(value) {
      show(value === undefined ? undefined : make());
      inner?.write(value);
    },
  };
}

/** @param {Variant} schema @param {Place} place @returns {Control} */
function listControl(schema, place) {
  /** @type {Control[]} */
  let items = [];
  const rows = el("div", { class: "nested stack" });
  const add = () => {
    const positional = listOf(schema.prefixItems ?? schema.items)[items.length];
    const name = `${place.name} item`;
    const item = field(positional ?? schema.items, { root: place.root, name, depth: 1, isRequired: true });
    const remove = () => {
      items = items.filter((other) => other !== item);
      item.node.remove();
      more.focus({ preventScroll: true });
    };
    item.node.firstElementChild?.append(
      button("Remove", remove, { class: "small", "aria-label": `Remove this ${name}`, "data-repeats": true }),
    );
    items.push(item);
    rows.append(item.node);
    return item;
  };
  const more = button(`Add to ${place.name}`, () => firstInput(add().node)?.focus());
  return {
    node: tightStack(rows, el("div", { class: "row small" }, more)),
    empty: [],
    read(faults) {
      const values = items.map((item) => {
        /** @type {import("./scalars.js").Fault[]} */
        const own = [];
        const value = item.read(own);
        // JSON has no blank item, and would make it null.
        faults.push(...own.map((fault) => ({ ...fault, isBlank: fault.isBlank && value !== undefined })));
        return value;
      });
      return values.length > 0 ? values : undefined;
    },
    write(value) {
      items = [];
      rows.replaceChildren();
      for (const one of listOf(value)) add().write(one);
    },
  };
}

/** @param {Variant[]} variants @param {Place} place @returns {Control} */
function unionControl(variants, place) {
  const options = variants.map((variant) => el("option", {}, nameOf(variant, place.root)));
  const choice = el(
    "select",
    { "aria-label": `Kind of ${place.name}` },
    el("option", {}, "Choose a kind…"),
    ...options,
  );
  const holder = tightStack();
  /** @type {Map<number, Control>} */
  const made = new Map();
  /** @type {Control | undefined} */
  let shown;
  const chosen = () => made.get(choice.selectedIndex);
  /** @param {number} number The place of an option. */
  const choose = (number) => {
    choice.selectedIndex = number;
    const variant = variants[number - 1];
    if (variant && !made.has(number)) {
      made.set(number, control([withTags(variant, variants, place.root)], { ...place, isRequired: true }));
    }
    shown = chosen();
    const node = shown?.node;
    if (node && !(node instanceof HTMLDivElement)) node.ariaLabel = `Value of ${place.name}`;
    const description = variant?.inner?.description;
    fill(holder, [description && el("p", { class: "quiet plain" }, textOf(description)), node]);
  };
  /** What was entered follows into another alternative, but for the members that tell the two apart. */
  const change = () => {
    const before = shown?.read([]);
    choose(choice.selectedIndex);
    const { properties } = variants[choice.selectedIndex - 1] ?? {};
    if (!shown || !isObject(before) || !isObject(properties)) return;
    /** @param {[string, unknown]} member */
    const isShared = ([name, value]) =>
      Object.hasOwn(properties, name) &&
      shapeOf(properties[name], place.root).variants.some(
        (it) => it.choices?.some((one) => isSame(one.value, value)) ?? true,
      );
    writeOver(shown, Object.fromEntries(Object.entries(before).filter(isShared)));
  };
  choice.addEventListener("change", change);
  /** @type {Control["read"]} */
  const read = (faults) => chosen()?.read(faults);
  if (place.isRequired && place.depth <= MAX_OPEN_DEPTH) choose(1);
  return {
    node: tightStack(choice, holder),
    get empty() {
      return chosen()?.empty;
    },
    read,
    // The first variant that gives the value back unchanged is the one that holds it.
    write(value) {
      for (const [index, variant] of value === undefined ? [] : variants.entries()) {
        if (variant.type && !variant.choices && variant.type.replace("integer", "number") !== typeOf(value)) continue;
        // A variant that was only tried must not keep the value, nor lose its tag to it.
        made.clear();
        choose(index + 1);
        chosen()?.write(value);
        const held = read([]);
        if (isSame(held === undefined ? chosen()?.empty : held, value)) return;
      }
      made.clear();
      choose(0);
    },
  };
}

/** The place in a control where the user would begin. @param {HTMLElement} node @returns {HTMLElement | null} */
export function firstInput(node) {
  const inputs = "textarea, select, input:not([type=checkbox])";
  return node.matches(inputs) ? node : (node.querySelector(inputs) ?? node.querySelector("button"));
}
