// The Changes page: how the servers under review have changed their tools, for a manager to accept.
import { arrange, card, el, fill, kept, quiet, row, setText, stack, tightStack } from "../lib/dom.js";
import { poller } from "../lib/poll.js";
import { actionButton, badge, problemLine } from "../lib/widgets.js";
import { askAdmin, pathOf } from "../manage/store.js";

/** @type {Record<string, "ins" | "del">} */
const TAGS = { "+": "ins", "-": "del" };

/** @param {{tool: string | null, change: string, lines: string[]}} change */
function changeBlock({ tool, change, lines }) {
  const shown = lines.map((line) => el(TAGS[line[0]] ?? "span", {}, line));
  return tightStack(
    row(el("span", { class: "name" }, tool ?? "Instructions"), badge(change, change === "added" ? "busy" : "")),
    el("pre", { class: "whole difference" }, ...shown),
  );
}

/** @param {{upstream: string, digest: string, changes: any[]}} pending @param {(sentence: string) => Promise<void>} onAccepted */
function upstreamCard({ upstream, digest, changes }, onAccepted) {
  const problem = problemLine();
  const accept = async () => {
    await askAdmin(pathOf("changes", upstream), { digest });
    await onAccepted(`The changes of ${upstream} are accepted.`);
  };
  return card(
    upstream,
    el("h3", {}, upstream),
    ...changes.map(changeBlock),
    problem,
    row(actionButton(`Accept the changes of ${upstream}`, problem, accept, { class: "primary" })),
  );
}

/** @type {import("../pages.js").MakePage} */
export function changesPage(page) {
  const heading = el("h2", { tabindex: "-1" }, "Changes");
  const problem = problemLine();
  const status = el("p", { class: "notice", role: "status" });
  const summary = quiet("p");
  const list = stack();
  /** @type {Map<string, HTMLElement>} */
  const cards = new Map();
  /** @type {Map<string, string>} */
  const digests = new Map();

  /** @param {string} sentence */
  const onAccepted = async (sentence) => {
    digests.clear();
    setText(status, sentence);
    await refresh();
    heading.focus();
  };
  /** @param {{changes: any[]}} reply */
  const show = ({ changes }) => {
    const nodes = changes.map((pending) => {
      const { upstream, digest } = pending;
      if (kept(digests, upstream, () => digest) !== digest) {
        setText(status, `${upstream} has changed again while this page was open. Read its changes anew.`);
        digests.set(upstream, digest);
      }
      return kept(cards, digest, () => upstreamCard(pending, onAccepted));
    });
    arrange(list, nodes);
    setText(summary, nodes.length === 0 ? "No change waits for a review." : "");
  };
  const refresh = poller(page, problem, () => askAdmin("changes"), show);
  const about = "Until you accept a change, callers get the earlier definitions, and no new tool.";
  fill(page, [heading, quiet("p", about), status, problem, list, summary]);
  return () => {
    setText(status, "");
    return refresh();
  };
}
