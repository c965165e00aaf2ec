// Keeps a page current for as long as it is in sight, and says so when what it shows is old.
import { el, messageOf, setText } from "./dom.js";
import { moment } from "./format.js";

const USUAL_PAUSE_MS = 2000;
/** A slow request is repeated less often, so that an open page never keeps the server busy. */
const PAUSE_PER_MS_OF_WORK = 10;
const LONGEST_PAUSE_MS = 10_000;
/** A request that has hung for this long is given up for a new one. */
const PATIENCE_MS = 30_000;
/** Data is old once it has missed its turn by this much. */
const LATENESS_MS = 3000;

/**
 * Returns a function that loads at once, and then again and again until the page is hidden.
 * @template Data
 * @param {HTMLElement} page
 * @param {HTMLElement} problem
 * @param {(signal: AbortSignal) => Promise<Data>} load
 * @param {(data: Data) => void} show
 * @param {{shortestPause?: number, patience?: number}} [timing]
 */
export function poller(page, problem, load, show, { shortestPause = USUAL_PAUSE_MS, patience = PATIENCE_MS } = {}) {
  const age = el("p", { class: "age" });
  let latest = new AbortController();
  let timer = 0;
  let ticker = 0;
  let shownAt = 0;
  const showAge = () => {
    const millis = Date.now() - shownAt;
    const isOld = shownAt > 0 && millis > shortestPause + LATENESS_MS;
    if (isOld && !age.isConnected) page.append(age);
    setText(age, isOld ? `This is from ${moment(shownAt)}, ${Math.round(millis / 1000)} s ago.` : "");
    clearTimeout(ticker);
    if (page.checkVisibility()) ticker = setTimeout(showAge, 1000);
  };
  const again = () => {
    if (document.hidden) timer = setTimeout(again, USUAL_PAUSE_MS);
    else if (page.checkVisibility()) refresh();
  };
  const refresh = async () => {
    clearTimeout(timer);
    latest.abort();
    const { signal } = (latest = new AbortController());
    const began = performance.now();
    timer = setTimeout(again, patience);
    showAge();
    const [outcome] = await Promise.allSettled([load(signal)]);
    if (signal.aborted) return;
    const pause = Math.min(LONGEST_PAUSE_MS, (performance.now() - began) * PAUSE_PER_MS_OF_WORK);
    clearTimeout(timer);
    timer = setTimeout(again, Math.max(shortestPause, pause));
    setText(problem, outcome.status === "rejected" ? messageOf(outcome.reason) : "");
    if (outcome.status === "rejected") return;
    shownAt = Date.now();
    showAge();
    show(outcome.value);
  };
  return refresh;
}
