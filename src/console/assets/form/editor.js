// Edits a call's arguments, as fields or as raw JSON. Changing between the two never loses a value.
import { button, el, newId } from "../lib/dom.js";
import { isObject, isSame } from "../lib/json.js";
import { problemLine } from "../lib/widgets.js";
import { control, firstInput } from "./fields.js";
import { jsonControl } from "./scalars.js";
import { shapeOf } from "./schema.js";

/** @param {unknown} schema */
export function argumentsEditor(schema, title = "Arguments") {
  const variants = shapeOf(schema, schema).variants.map((one) => ({
    properties: {},
    ...one,
    type: "object",
    choices: undefined,
  }));
  const fields = control(variants, { root: schema, name: "arguments", depth: 0, isRequired: true });
  const raw = jsonControl("object");
  raw.node.ariaLabel = "Arguments as JSON";
  const problem = problemLine();
  problem.id = newId();
  let active = fields;

  /** @param {import("./scalars.js").Control} wanted */
  const activate = (wanted) => {
    active = wanted;
    fields.node.hidden = wanted !== fields;
    raw.node.hidden = wanted !== raw;
    toFields.ariaPressed = String(wanted === fields);
    toRaw.ariaPressed = String(wanted === raw);
  };
  const clearFault = () => {
    problem.textContent = "";
    node.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
  };
  /** What has been entered so far, without the fields that are wrong. */
  const draft = () => active.read([]) ?? {};
  /** Gives the arguments, or points at the first wrong field and gives nothing. @returns {Record<string, any> | undefined} */
  const read = () => {
    clearFault();
    /** @type {import("./scalars.js").Fault[]} */
    const faults = [];
    const values = active.read(faults) ?? {};
    if (faults.length === 0 && isObject(values)) return values;
    const input = firstInput(faults[0].node);
    problem.textContent = faults[0].message;
    input?.setAttribute("aria-invalid", "true");
    input?.setAttribute("aria-errormessage", problem.id);
    input?.focus();
    return undefined;
  };
  /** @param {object} values */
  const write = (values) => {
    clearFault();
    fields.write(values);
    raw.write(values);
    const fits = isSame(fields.read([]) ?? {}, values);
    activate(fits ? fields : raw);
    return fits;
  };

  const toFields = button("Fields", () => {
    const values = active === raw && read();
    if (!values || write(values)) return;
    // A required text that is missing reads as an empty one, and nothing is lost by that.
    const held = /** @type {Record<string, unknown>} */ (fields.read([]) ?? {});
    if (Object.keys(values).every((name) => isSame(held[name], values[name]))) activate(fields);
    else problem.textContent = "The fields cannot hold these arguments as they are, so they stay JSON.";
  });
  const toRaw = button("JSON", () => {
    if (active === raw) return;
    clearFault();
    raw.write(draft());
    activate(raw);
  });
  const modes = el("div", { class: "tabs small", role: "group", "aria-label": "Edit as" }, toFields, toRaw);
  const head = el("div", { class: "row spread" }, el("h3", {}, title), modes);
  const node = el("div", { class: "stack arguments" }, head, fields.node, raw.node, problem);
  node.addEventListener("input", clearFault);
  activate(fields);
  return { node, read, draft, write, suggest: fields.write };
}
