// What differs between tools, resources and prompts: how each is listed, and how one is asked for.
import { isObject, listOf, textOf } from "../lib/json.js";

/**
 * @typedef {object} Kind
 * @property {string} noun
 * @property {string} verb The label of its button.
 * @property {[string, string][]} lists Each method that lists it, with the key of the items.
 * @property {(item: any) => string} nameOf
 * @property {(item: any) => unknown} schemaOf
 * @property {string} method
 * @property {(item: any, values: Record<string, any>) => object} paramsOf
 */

const VARIABLES = /\{([+#./;?&]?)([^}]+)\}/g;

/** @param {string} list */
const variableNames = (list) => list.split(",").map((name) => name.replace(/\*$|:\d+$/, ""));

/** @param {any[]} all Each has a name, and may have a description and be required. */
function textsSchema(all) {
  const properties = all.map(({ name, description }) => [name, { type: "string", description }]);
  const required = all.filter((one) => one.required).map((one) => one.name);
  return { type: "object", properties: Object.fromEntries(properties), required };
}

/** @param {string} template */
function templateSchema(template) {
  const variables = [...template.matchAll(VARIABLES)].flatMap(([, operator, list]) =>
    variableNames(list).map((name) => ({ name, required: ["", "+"].includes(operator) })),
  );
  return textsSchema(variables);
}

/** Fills an RFC 6570 template with texts. @param {string} template @param {Record<string, any>} values */
function expand(template, values) {
  return template.replace(VARIABLES, (_, /** @type {string} */ operator, /** @type {string} */ list) => {
    const encode = ["+", "#"].includes(operator) ? encodeURI : encodeURIComponent;
    const isNamed = [";", "?", "&"].includes(operator);
    const given = variableNames(list).filter((name) => Object.hasOwn(values, name));
    const parts = given.map((name) => (isNamed ? `${name}=` : "") + encode(textOf(values[name]).toWellFormed()));
    const separator = ["", "+", "#"].includes(operator) ? "," : operator.replace("?", "&");
    return parts.length > 0 ? operator.replace("+", "") + parts.join(separator) : "";
  });
}

/** @type {Record<string, Kind>} */
export const KINDS = {
  tools: {
    noun: "tool",
    verb: "Run",
    lists: [["tools/list", "tools"]],
    nameOf: (tool) => textOf(tool.name),
    schemaOf: (tool) => tool.inputSchema,
    method: "tools/call",
    paramsOf: (tool, values) => ({ name: tool.name, arguments: values }),
  },
  resources: {
    noun: "resource",
    verb: "Read",
    lists: [
      ["resources/list", "resources"],
      ["resources/templates/list", "resourceTemplates"],
    ],
    nameOf: (resource) => textOf(resource.uri ?? resource.uriTemplate),
    schemaOf: (resource) => templateSchema(textOf(resource.uriTemplate)),
    method: "resources/read",
    paramsOf: (resource, values) => ({ uri: resource.uri ?? expand(textOf(resource.uriTemplate), values) }),
  },
  prompts: {
    noun: "prompt",
    verb: "Get",
    lists: [["prompts/list", "prompts"]],
    nameOf: (prompt) => textOf(prompt.name),
    schemaOf: (prompt) => textsSchema(listOf(prompt.arguments).filter(isObject)),
    method: "prompts/get",
    paramsOf: (prompt, values) => ({ name: prompt.name, arguments: values }),
  },
};

/** The bytes that a definition takes in a list. @param {unknown} item */
export const sizeOf = (item) => new TextEncoder().encode(JSON.stringify(item)).length;
