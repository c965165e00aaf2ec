// The Upstreams page: each upstream's state, kept current, with the buttons that mend it.
import { ask, serverUrl } from "../lib/api.js";
import { arrange, card, el, fill, kept, quiet, row, setText, stack } from "../lib/dom.js";
import { counted, moment } from "../lib/format.js";
import { poller } from "../lib/poll.js";
import { sessionIsStale } from "../lib/session.js";
import { actionButton, badge, problemLine } from "../lib/widgets.js";

/** @type {Record<string, string>} */
export const TONES = {
  ready: "good",
  asleep: "good",
  "per caller": "good",
  starting: "busy",
  failing: "bad",
  down: "bad",
  "needs login": "bad",
};

/** @param {any} upstream */
function summaryOf({ state, since, tools, sessions }) {
  if (state === "disabled") return "It is switched off in the settings.";
  return `Since ${moment(since * 1000)} · ${counted(tools, "tool")} · ${counted(sessions, "session")}`;
}

/** @param {any} upstream */
export const lastErrorOf = ({ last_error: error, last_error_at: seconds }) =>
  error ? `Last error, at ${moment(seconds * 1000)}: ${error}` : "";

/** @param {string} name @param {() => Promise<void>} refresh */
function upstreamCard(name, refresh) {
  const state = badge("");
  const address = el("p", { class: "code" });
  const summary = quiet("p");
  const confinement = quiet("p");
  const refusedHosts = el("p", { class: "plain problem" });
  const lastError = el("p", { class: "plain" });
  const problems = el("p", { class: "plain quiet" });
  const stderr = el("pre", { tabindex: "0" });
  const output = el("details", {}, el("summary", {}, "Recent stderr"), stderr);
  output.addEventListener("toggle", () => (stderr.scrollTop = stderr.scrollHeight));
  const problem = problemLine();
  const restarted = el("p", { class: "quiet", role: "status" });
  const askToRestart = async () => {
    await ask("api/upstreams/restart", { upstream: name });
    restarted.textContent = `Restarted at ${moment(Date.now())}.`;
    await refresh();
  };
  const restart = actionButton("Restart", problem, askToRestart, {
    "aria-label": `Restart ${name}`,
    title: "Its running calls may fail",
  });
  const head = el("div", { class: "row spread" }, row(el("h3", {}, name), state), restart);
  return {
    node: card(
      name,
      head,
      address,
      summary,
      restarted,
      confinement,
      lastError,
      refusedHosts,
      problems,
      problem,
      output,
    ),
    /** @param {any} upstream */
    show(upstream) {
      const tone = TONES[upstream.state] ?? "";
      state.className = `badge ${tone}`;
      lastError.className = tone === "bad" ? "plain problem" : "plain quiet";
      restart.hidden = upstream.state === "disabled";
      output.hidden = !upstream.stderr?.length;
      setText(state, upstream.state);
      setText(summary, summaryOf(upstream));
      setText(address, upstream.address ?? "");
      setText(lastError, lastErrorOf(upstream));
      setText(confinement, upstream.confinement ? `Confinement: ${upstream.confinement}` : "");
      setText(refusedHosts, upstream.refused_hosts?.join("\n") ?? "");
      setText(problems, upstream.problems?.join("\n") ?? "");
      setText(stderr, upstream.stderr?.join("\n") ?? "");
    },
  };
}

/** @type {import("../pages.js").MakePage} */
export function upstreamsPage(page) {
  const problem = problemLine();
  const reloadProblem = problemLine();
  const reloaded = el("p", { class: "notice plain", role: "status" });
  const none = el(
    "p",
    { class: "notice", hidden: true },
    "No upstream is set up. Add one on the Servers page, or under [upstreams] in the settings.",
  );
  const warnings = el("p", { class: "notice plain" });
  const list = stack();
  /** @type {Map<string, ReturnType<upstreamCard>>} */
  const cards = new Map();

  /** @param {any[]} upstreams */
  const show = (upstreams) => {
    const nodes = upstreams.map((upstream) => {
      const shown = kept(cards, upstream.name, () => upstreamCard(upstream.name, refresh));
      shown.show(upstream);
      return shown.node;
    });
    arrange(list, nodes);
    none.hidden = nodes.length > 0;
  };
  /** These also say why an editor's entry was left out. @param {string[]} all */
  const showWarnings = (all) => setText(warnings, all.map((warning) => `Warning: ${warning}`).join("\n"));
  const refresh = poller(page, problem, () => ask("api/upstreams"), show);
  const refreshWarnings = poller(page, problemLine(), () => ask("api/warnings"), showWarnings, {
    shortestPause: 10_000,
  });
  const reload = actionButton("Reload the settings", reloadProblem, async () => {
    reloaded.textContent = "";
    const reply = await ask(serverUrl("admin/reload"), {});
    showWarnings([...reply.withheld, ...reply.warnings]);
    reloaded.textContent = `The settings were reloaded at ${moment(Date.now())}.`;
    sessionIsStale();
    await refresh();
  });
  fill(page, [
    el("div", { class: "row spread" }, el("h2", {}, "Upstreams"), reload),
    reloadProblem,
    reloaded,
    problem,
    warnings,
    none,
    list,
  ]);
  return () => Promise.allSettled([refresh(), refreshWarnings()]);
}
