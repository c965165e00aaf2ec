// Keeps a page current for as long as it is in sight.
import { messageOf, setText } from "./dom.js";

const SHORTEST_PAUSE_MS = 2000;
/** A slow request is repeated less often, so that an open page never keeps the server busy. */
const PAUSE_PER_MS_OF_WORK = 10;

/**
 * Returns a function that loads at once, and then again and again until the page is hidden.
 * @template Data
 * @param {HTMLElement} page
 * @param {HTMLElement} problem
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => void} show
 */
export function poller(page, problem, load, show) {
  let latest = 0;
  let timer = 0;
  const again = () => {
    if (document.hidden) timer = setTimeout(again, SHORTEST_PAUSE_MS);
    else if (page.checkVisibility()) refresh();
  };
  const refresh = async () => {
    clearTimeout(timer);
    const turn = ++latest;
    const began = performance.now();
    const [outcome] = await Promise.allSettled([load()]);
    if (turn !== latest) return;
    const pause = Math.max(SHORTEST_PAUSE_MS, (performance.now() - began) * PAUSE_PER_MS_OF_WORK);
    timer = setTimeout(again, pause);
    setText(problem, outcome.status === "rejected" ? messageOf(outcome.reason) : "");
    if (outcome.status === "fulfilled") show(outcome.value);
  };
  return refresh;
}
