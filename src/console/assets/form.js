// A form's fields, made from a JSON Schema.
import { el, submitOnEnter } from "./dom.js";

/**
 * A property's schema without its reference, and without the null that only makes it optional.
 * @param {any} schema
 * @param {any} root
 */
function plain(schema, root) {
  const choices = (schema?.anyOf ?? schema?.oneOf ?? []).filter((/** @type {any} */ choice) => choice.type !== "null");
  const chosen = { ...(choices.length === 1 ? choices[0] : {}), ...schema };
  const merged = { ...root.$defs?.[chosen.$ref?.split("/").pop()], ...chosen };
  const types = [merged.type].flat().filter((type) => type && type !== "null");
  return { ...merged, type: types.length === 1 ? types[0] : "JSON" };
}

/**
 * @param {any} schema
 * @returns {[HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement, (text: string) => unknown]}
 */
function control(schema) {
  /** @type {unknown[] | undefined} */
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : undefined);
  if (choices) {
    const options = choices.map((choice) => el("option", { value: String(choice) }, String(choice)));
    return [el("select", {}, el("option"), ...options), (text) => choices.find((choice) => String(choice) === text)];
  }
  if (schema.type === "number" || schema.type === "integer") {
    const bounds = { min: String(schema.minimum ?? ""), max: String(schema.maximum ?? "") };
    return [el("input", { type: "number", step: schema.type === "number" ? "any" : "1", ...bounds }), Number];
  }
  const isText = schema.type === "string";
  return [submitOnEnter(el("textarea", { rows: schema.maxLength ? "1" : "3" })), isText ? String : JSON.parse];
}

/**
 * `read` gives the arguments, or points at a bad field and gives nothing.
 * @param {any} root
 * @returns {{nodes: Node[], read: () => object | undefined}}
 */
export function fields(root) {
  const all = Object.entries(root.properties ?? {}).map(([name, property], index) => {
    const schema = plain(property, root);
    const [input, parse] = control(schema);
    input.id = `field-${index}`;
    input.name = name;
    input.required = root.required?.includes(name) ?? false;
    input.setAttribute("aria-describedby", `about-${index}`);
    input.addEventListener("input", () => input.setCustomValidity(""));
    if (schema.default != null) input.setAttribute("placeholder", JSON.stringify(schema.default));
    const kind = `${schema.type}${parse === JSON.parse && schema.type !== "JSON" ? ", as JSON" : ""}`;
    const note = el("span", { class: "quiet" }, ` ${kind}${input.required ? "" : ", optional"}`);
    const about = el("p", { class: "quiet", id: `about-${index}` }, schema.description ?? "");
    return { name, input, parse, node: el("div", {}, el("label", { for: input.id }, name, note), input, about) };
  });
  const read = () => {
    const entries = [];
    for (const { name, input, parse } of all) {
      try {
        if (input.value !== "") entries.push([name, parse(input.value)]);
      } catch {
        input.setCustomValidity("This is not valid JSON.");
      }
      if (!input.reportValidity()) return undefined;
    }
    return Object.fromEntries(entries);
  };
  return { nodes: all.map(({ node }) => node), read };
}
