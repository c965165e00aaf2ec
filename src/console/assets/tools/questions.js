// Puts a tool's question, or a rule's confirmation, to the user.
import { argumentsEditor } from "../form/editor.js";
import { button, el, row } from "../lib/dom.js";
import { isObject, listOf, textOf } from "../lib/json.js";
import { isWebPage, openDialog, outsideLink } from "../lib/widgets.js";
import { messageList } from "./content.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {import("../lib/dom.js").Child[]} content
 * @property {() => object | undefined} accept Gives nothing while a field is wrong.
 * @property {object} declined
 * @property {object} dismissed
 */

/**
 * Gives the reply's `result` or `error`.
 * @param {string} method
 * @param {any} params
 * @param {AbortSignal} withdrawn
 * @returns {Promise<object>}
 */
export async function answer(method, params, withdrawn) {
  if (method === "elicitation/create") return put(elicitation(params), withdrawn);
  if (method === "sampling/createMessage") return put(sampling(params), withdrawn);
  return method === "ping" ? { result: {} } : { error: { code: -32601, message: "The console cannot answer that" } };
}

/** @param {any} params @returns {Question} */
function elicitation({ message, mode, url, requestedSchema }) {
  const text = el("p", { class: "plain" }, textOf(message));
  const refusals = { declined: { result: { action: "decline" } }, dismissed: { result: { action: "cancel" } } };
  if (mode === "url") {
    const content = [text, el("p", {}, outsideLink(textOf(url)))];
    const accept = () => {
      if (isWebPage(textOf(url))) open(url, "_blank", "noopener,noreferrer");
      return { action: "accept" };
    };
    return { title: "A tool asks you to open a page", content, accept, ...refusals };
  }
  const properties = Object.entries(isObject(requestedSchema?.properties) ? requestedSchema.properties : {});
  if (properties.length === 0) {
    return { title: "Confirm", content: [text], accept: () => ({ action: "accept", content: {} }), ...refusals };
  }
  const editor = argumentsEditor(requestedSchema, "Your answer");
  const withDefaults = properties.filter(([, schema]) => schema?.default !== undefined);
  editor.suggest(Object.fromEntries(withDefaults.map(([name, schema]) => [name, schema.default])));
  const accept = () => {
    const content = editor.read();
    return content && { action: "accept", content };
  };
  return { title: "A tool has a question", content: [text, editor.node], accept, ...refusals };
}

/** @param {any} params @returns {Question} */
function sampling({ systemPrompt, messages }) {
  const system = systemPrompt ? [{ role: "system", content: { type: "text", text: systemPrompt } }] : [];
  const field = el("textarea", { rows: "4" });
  const refusal = { error: { code: -1, message: "The user declined to answer" } };
  return {
    title: "A tool asks for a model's reply",
    content: [
      messageList([...system, ...listOf(messages)], ""),
      el("label", {}, "Your reply, in the model's place", field),
    ],
    accept: () => ({
      role: "assistant",
      model: "person",
      stopReason: "endTurn",
      content: { type: "text", text: field.value },
    }),
    declined: refusal,
    dismissed: refusal,
  };
}

/** @param {Question} question @param {AbortSignal} withdrawn @returns {Promise<object>} */
function put({ title, content, accept, declined, dismissed }, withdrawn) {
  let reply = dismissed;
  /** @param {object} chosen */
  const finish = (chosen) => {
    reply = chosen;
    dialog.close();
  };
  const actions = [
    el("button", { class: "primary" }, "Accept"),
    button("Decline", () => finish(declined)),
    button("Cancel", () => finish(dismissed)),
  ];
  const form = el("form", { class: "stack", novalidate: true }, ...content, row(...actions));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const result = accept();
    if (result) finish({ result });
  });
  const dialog = openDialog(title, form);
  withdrawn.addEventListener("abort", () => dialog.close());
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(reply)));
}
