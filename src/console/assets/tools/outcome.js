// The part below a form: a request's state, its progress and its result.
import { el, fill, quiet, stack, tightStack } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { listOf, pretty, textOf, toNumber } from "../lib/json.js";
import { badge, foldout, outsideLink, textBlock } from "../lib/widgets.js";
import { resultParts } from "./content.js";

export function outcomePanel() {
  const status = el("p", { role: "status" });
  const bar = el("progress", { "aria-label": "Progress", hidden: true });
  const progress = quiet("p");
  const age = el("p", { class: "quiet", hidden: true }, "This is the result of an earlier run.");
  const body = stack();
  const result = el("section", { "aria-label": "Result", class: "result stack tight", hidden: true }, age, body);
  let began = 0;

  /** @param {boolean} isStale */
  const setStale = (isStale) => {
    result.classList.toggle("stale", isStale);
    age.hidden = !isStale;
  };
  /** @param {...(Node | string)} state */
  const end = (...state) => {
    fill(status, state);
    bar.hidden = true;
    progress.textContent = "";
  };

  return {
    node: tightStack(status, bar, progress, result),
    begin() {
      began = performance.now();
      fill(status, [badge("Running…", "busy")]);
      bar.removeAttribute("value");
      bar.hidden = false;
      setStale(true);
    },
    /** @param {any} report */
    showProgress(report) {
      const done = toNumber(report.progress);
      const share = done / toNumber(report.total);
      const isKnown = Number.isFinite(share);
      if (isKnown) bar.value = share;
      const amount = isKnown
        ? `${Math.round(share * 100)}%`
        : done.toLocaleString(undefined, { maximumFractionDigits: 2 });
      progress.textContent = `${amount} ${textOf(report.message ?? "")}`;
    },
    /** @param {any} reply @param {string} view */
    showReply(reply, view) {
      const took = duration(performance.now() - began);
      const hasFailed = Boolean(reply.error ?? reply.result?.isError);
      end(hasFailed ? badge(`Failed in ${took}`, "bad") : badge(`Done in ${took}`, "good"));
      const parts = reply.error ? errorParts(reply.error) : resultParts(reply.result, view);
      fill(body, [...parts, foldout("Raw JSON", () => textBlock(pretty(reply), "reply.json"))]);
      result.classList.toggle("failed", hasFailed);
      result.hidden = false;
      setStale(false);
    },
    showStopped: () => end(badge("Stopped"), " It may still finish, since not every tool can be cancelled."),
    /** @param {string} why */
    showNoReply: (why) => end(badge("No result", "bad"), ` ${why}`),
  };
}

/** An error may name pages that the user must visit first. @param {any} error */
function errorParts(error) {
  const pages = listOf(error.data?.elicitations).map((page) =>
    el("p", {}, `${textOf(page?.message)} `, outsideLink(textOf(page?.url))),
  );
  return [textBlock(textOf(error.message)), ...pages];
}
