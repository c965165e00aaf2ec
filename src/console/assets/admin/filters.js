// The Activity page's filters. They are kept in the address, so that a reload, Back and a link all find them again.
import { el } from "../lib/dom.js";
import { menu } from "../lib/widgets.js";

const USUAL_PERIOD = "1h";
const DATES = "dates";
const PERIODS = {
  "15m": "Last 15 minutes",
  [USUAL_PERIOD]: "Last hour",
  "1d": "Last day",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
  "90d": "Last 90 days",
  [DATES]: "Between two dates",
};
const OUTCOMES = {
  "": "Any outcome",
  ok: "Succeeded",
  failed: "Failed or refused",
  rule: "Refused by a rule",
  timeout: "Timed out",
};

/** @param {string} label */
const searchField = (label) =>
  el("input", { type: "search", "aria-label": label, placeholder: label, autocapitalize: "off" });

/** In a list with commas, plain text matches any part of a name, and "name" in quotes only the whole. @param {string} typed */
function patternsOf(typed) {
  /** @param {string} item */
  const patternOf = (item) => {
    const [, not, text] = /** @type {string[]} */ (/^(!?)(.*)$/s.exec(item));
    if (/^".*"$/.test(text)) return not + text.slice(1, -1);
    return text.includes("*") ? item : `${not}*${text}*`;
  };
  const items = typed.split(",").map((item) => item.trim());
  return items.filter(Boolean).map(patternOf).join(",");
}

/** A day begins in the user's time zone. @param {string} day @param {number} daysLater */
function startOf(day, daysLater = 0) {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + daysLater);
  return date.toJSON() ?? "";
}

export function activityFilters() {
  const inputs = {
    call: searchField("Call"),
    caller: searchField("Caller"),
    contains: searchField("Text in the arguments"),
    outcome: menu("Outcome", Object.entries(OUTCOMES)),
    period: menu("Period", Object.entries(PERIODS)),
    from: el("input", { type: "date", "aria-label": "First day" }),
    to: el("input", { type: "date", "aria-label": "Last day" }),
  };
  const node = el("div", { class: "filters", role: "search" }, ...Object.values(inputs));
  const hasDates = () => inputs.period.value === DATES;
  const showDates = () => [inputs.from, inputs.to].forEach((input) => (input.hidden = !hasDates()));
  inputs.period.addEventListener("input", showDates);
  return {
    node,
    inputs,
    /** @param {URLSearchParams} address */
    write(address) {
      for (const [key, input] of Object.entries(inputs)) input.value = address.get(key) ?? "";
      inputs.period.value ||= USUAL_PERIOD;
      inputs.outcome.value ||= "";
      showDates();
    },
    inAddress() {
      const given = Object.entries(inputs).filter(([, input]) => input.value && !input.hidden);
      return new URLSearchParams(given.map(([key, input]) => [key, input.value]));
    },
    /** The parameters for the server. */
    query: () => ({
      call: patternsOf(inputs.call.value),
      caller: patternsOf(inputs.caller.value),
      contains: inputs.contains.value.trim(),
      outcome: inputs.outcome.value,
      since: hasDates() ? startOf(inputs.from.value) : inputs.period.value,
      until: hasDates() ? startOf(inputs.to.value, 1) : "",
    }),
  };
}
