// Edits a call's arguments, as fields or as raw JSON. Changing between the two never changes a value.
import { button, el, newId } from "../lib/dom.js";
import { isSame } from "../lib/json.js";
import { problemLine } from "../lib/widgets.js";
import { control, firstInput } from "./fields.js";
import { fieldAt, isFilled } from "./gaps.js";
import { jsonControl } from "./scalars.js";
import { shapeOf } from "./schema.js";

/** @typedef {import("./scalars.js").Fault} Fault */
/** @typedef {import("./gaps.js").Gap} Gap */
/** What has been entered, and what is still to be entered again. @typedef {{values: object, gaps?: Gap[]}} Draft */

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
  /** Each gap, with its mark. @type {Map<Gap, HTMLElement>} */
  const marks = new Map();

  /** @param {Gap} gap */
  const placeOf = (gap) => (active === fields && fieldAt(fields.node, gap.path)) || active.node;
  /** @param {import("./scalars.js").Control} wanted */
  const activate = (wanted) => {
    active = wanted;
    fields.node.hidden = wanted !== fields;
    raw.node.hidden = wanted !== raw;
    toFields.ariaPressed = String(wanted === fields);
    toRaw.ariaPressed = String(wanted === raw);
    for (const [gap, mark] of marks) {
      const place = placeOf(gap);
      if (place === active.node) place.after(mark);
      else place.append(mark);
    }
  };
  /** @param {Gap} gap */
  const addMark = (gap) => {
    const name = gap.path.join(".");
    const drop = () => {
      marks.delete(gap);
      mark.remove();
      clearFault();
    };
    const dismiss = button("Go on without it", drop, { class: "small", "aria-label": `Go on without ${name}` });
    const mark = el("p", { class: "notice" }, `${name} ${gap.why} in the record. Enter it again. `, dismiss);
    marks.set(gap, mark);
  };

  const clearFault = () => {
    problem.textContent = "";
    node.append(problem);
    node.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
  };
  /** @param {Fault} fault */
  const showFault = (fault) => {
    const input = firstInput(fault.node);
    fault.node.after(problem);
    problem.textContent = fault.message;
    input?.setAttribute("aria-invalid", "true");
    input?.setAttribute("aria-errormessage", problem.id);
    input?.focus();
  };
  const readAsItIs = () => {
    /** @type {Fault[]} */
    const faults = [];
    const values = /** @type {Record<string, any>} */ (active.read(faults) ?? {});
    return { values, faults, loss: faults.find((fault) => !fault.isBlank) };
  };
  /** Gives the arguments, or points at the first wrong field and gives nothing. */
  const read = () => {
    clearFault();
    const { values, faults, loss } = readAsItIs();
    const gap = [...marks.keys()].find((one) => !isFilled(one, values));
    const unfilled = gap && { node: placeOf(gap), message: `Enter ${gap.path.join(".")} again.` };
    const fault = loss ?? unfilled ?? faults[0];
    if (fault) showFault(fault);
    return fault ? undefined : values;
  };
  /** Shows the values as fields if those can hold them. @param {object} values */
  const write = (values) => {
    fields.write(values);
    raw.write(values);
    activate(isSame(fields.read([]) ?? {}, values) ? fields : raw);
  };
  /** @param {import("./scalars.js").Control} wanted */
  const switchTo = (wanted) => {
    if (active === wanted) return;
    clearFault();
    const { values, loss } = readAsItIs();
    if (loss) return showFault(loss);
    if (wanted === raw) {
      raw.write(values);
      return activate(raw);
    }
    write(values);
    if (active === raw) problem.textContent = "The fields cannot hold these arguments as they are, so they stay JSON.";
  };

  const toFields = button("Fields", () => switchTo(fields));
  const toRaw = button("JSON", () => switchTo(raw));
  const modes = el("div", { class: "tabs small", role: "group", "aria-label": "Edit as" }, toFields, toRaw);
  const head = el("div", { class: "row spread" }, el("h3", {}, title), modes);
  const node = el("div", { class: "stack arguments" }, head, fields.node, raw.node, problem);
  node.addEventListener("input", () => {
    clearFault();
    if (marks.size === 0) return;
    const { values } = readAsItIs();
    for (const [gap, mark] of marks) mark.hidden = isFilled(gap, values);
  });
  activate(fields);
  return {
    node,
    read,
    suggest: fields.write,
    /** Gives nothing while something that was typed cannot be read. @returns {Draft | undefined} */
    draft() {
      const { values, loss } = readAsItIs();
      return loss ? undefined : { values, gaps: [...marks.keys()].filter((gap) => !isFilled(gap, values)) };
    },
    /** @param {Draft} draft */
    load({ values, gaps = [] }) {
      clearFault();
      for (const mark of marks.values()) mark.remove();
      marks.clear();
      gaps.forEach(addMark);
      write(values);
    },
  };
}
