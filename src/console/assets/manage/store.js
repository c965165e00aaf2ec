// Reads and changes entries through /admin.
import { ask, send, serverUrl } from "../lib/api.js";
import { sessionIsStale } from "../lib/session.js";

/** An entry as the server shows it: its table, with what toolgate knows of it. @typedef {Record<string, any>} Entry */

const BESIDE_THE_TABLE = ["name", "origin", "etag", "changed_by", "changed_at", "bound_to", "problems", "warnings"];

/** @param {string} path @param {object} [body] */
export const askAdmin = (path, body) => ask(serverUrl(`admin/${path}`), body);

/** @param {string} kind @param {string} name */
export const pathOf = (kind, name) => `${kind}/${encodeURIComponent(name.toWellFormed())}`;

/** @param {string} kind @returns {Promise<Entry[]>} */
export const listEntries = async (kind) => (await askAdmin(kind))[kind];

/** @param {Entry} entry @returns {Record<string, any>} */
export const tableOf = (entry) =>
  Object.fromEntries(Object.entries(entry).filter(([key]) => !BESIDE_THE_TABLE.includes(key)));

/**
 * Stores a table in place of the entry that was read, or as a new one. Nobody else's change is overwritten.
 * @param {string} kind
 * @param {string} name
 * @param {object} table
 * @param {Entry} [read]
 * @returns {Promise<Entry>}
 */
export function storeEntry(kind, name, table, read) {
  /** @type {Record<string, string>} */
  const headers = read ? { "If-Match": read.etag } : { "If-None-Match": "*" };
  return ask(serverUrl(`admin/${pathOf(kind, name)}`), table, { method: "PUT", headers }).finally(sessionIsStale);
}

/** @param {string} kind @param {Entry} entry */
export function deleteEntry(kind, entry) {
  const headers = { "If-Match": entry.etag };
  return send(serverUrl(`admin/${pathOf(kind, entry.name)}`), { method: "DELETE", headers }).finally(sessionIsStale);
}
