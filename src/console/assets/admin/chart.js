// Bar charts of calls, errors and latency over time, and the lists of the busiest.
import { button, card, el, quiet } from "../lib/dom.js";
import { counted, duration, moment } from "../lib/format.js";

/** @typedef {{calls: number, errors: number, mean_ms: number}} Sum */
/** @typedef {Sum & {time: string}} Step */

/** @param {string} name @param {number} share */
function bar(name, share) {
  const node = el("span", { class: name });
  node.style.height = share > 0 ? `max(2px, ${share * 100}%)` : "0";
  return node;
}

/**
 * @param {string} title
 * @param {string} figure The total, or the mean.
 * @param {Step[]} steps
 * @param {keyof Sum} key
 * @param {(value: number) => string} format
 */
function chart(title, figure, steps, key, format) {
  const highest = Math.max(0, ...steps.map((step) => step[key]));
  const bars = steps.map((step) =>
    el("div", { title: `${moment(step.time)}: ${format(step[key])}` }, bar(key, step[key] / highest)),
  );
  const peak = `peak ${format(highest)}`;
  return card(
    title,
    el("div", { class: "row spread" }, quiet("h3", title), quiet("span", peak)),
    el("p", { class: "figure" }, figure),
    el("div", { class: "bars", role: "img", "aria-label": `${title} over time, ${peak}` }, ...bars),
    el(
      "div",
      { class: "row spread quiet" },
      el("span", {}, steps.length > 0 && moment(steps[0].time)),
      el("span", {}, steps.length > 0 && moment(steps[steps.length - 1].time)),
    ),
  );
}

/** @param {Step[]} steps */
export function charts(steps) {
  /** @param {(step: Step) => number} of */
  const total = (of) => steps.reduce((sum, step) => sum + of(step), 0);
  const calls = total((step) => step.calls);
  const mean = total((step) => step.mean_ms * step.calls) / Math.max(calls, 1);
  const count = (/** @type {number} */ value) => value.toLocaleString();
  return [
    chart("Calls", count(calls), steps, "calls", count),
    chart("Errors", count(total((step) => step.errors)), steps, "errors", count),
    chart("Mean latency", duration(mean), steps, "mean_ms", duration),
  ];
}

/**
 * @param {(Sum & {name: string})[]} sums The busiest comes first.
 * @param {(name: string) => void} filterBy
 */
export function ranking(sums, filterBy) {
  const rows = sums.slice(0, 5).map(({ name, calls, errors, mean_ms }) => {
    const figures = [counted(calls, "call"), errors > 0 && counted(errors, "error"), duration(mean_ms)].filter(Boolean);
    const choose = button(name, () => filterBy(name), { class: "link", title: `Show only ${name}` });
    return el("li", { class: "row spread" }, choose, quiet("span", figures.join(" · ")));
  });
  return rows.length > 0 ? el("ol", {}, ...rows) : quiet("p", "None in this time.");
}
