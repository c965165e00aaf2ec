// What the server says of the user and of itself. The settings can change at any time, so it is asked again and again.

/**
 * @typedef {object} Session
 * @property {string} version
 * @property {string} caller
 * @property {string | null} name
 * @property {boolean} admin
 * @property {boolean} approver
 * @property {boolean} reviews
 * @property {boolean} manager
 * @property {boolean} manages_everything
 * @property {boolean} has_a_manager
 * @property {boolean} has_oauth
 * @property {boolean} is_a_person
 * @property {boolean} is_empty Whether the gateway has nothing but its built-in tools.
 * @property {boolean} clients_sign_in
 * @property {number} key_days
 * @property {string | null} public_url
 * @property {boolean} needs_token
 * @property {string[]} accounts
 * @property {string[]} views
 * @property {string[]} code_views The view of /mcp itself is an empty text.
 * @property {string | null} chat_is_off
 */

/** Fires "stale" when the user may have changed it, and "change" once the pages' one object has the new values. */
export const sessionEvents = new EventTarget();

export const sessionIsStale = () => void sessionEvents.dispatchEvent(new Event("stale"));
