// Shares the browser's six connections to a server among its tabs. Only those that were used last keep a stream open.
import { storageKey } from "../lib/api.js";

const TABS_WITH_A_STREAM = 2;

const channel = new BroadcastChannel(storageKey("streams"));
const thisTab = Math.random();
/** The tabs that have been used since this one was. @type {Set<number>} */
const newer = new Set();

/** Fires "yield" when this tab should close the streams on which nothing runs. */
export const tabEvents = new EventTarget();

export const mayKeepAStream = () => newer.size < TABS_WITH_A_STREAM;

export function noteUseOfThisTab() {
  newer.clear();
  channel.postMessage(thisTab);
}

channel.addEventListener("message", ({ data }) => {
  if (mayKeepAStream()) newer.add(data);
  if (!mayKeepAStream()) tabEvents.dispatchEvent(new Event("yield"));
});
addEventListener("focus", noteUseOfThisTab);
noteUseOfThisTab();
