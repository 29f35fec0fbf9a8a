// The panels above the composer: a held queue, a review, a race, and the queued prompts.

import { getDraft } from "../lib/drafts.js";
import { formatDuration, formatMoney, formatTimestamp } from "../lib/format.js";
import { buildLink, getSessionLink } from "../lib/router.js";
import { h } from "../lib/view.js";
import { renderActionButton, renderButton, renderDiffStat, renderIconButton } from "../ui/components.js";
import { confirmAction } from "../ui/dialog.js";
import { splitAttachments } from "./blocks.js";
import { buildAgentSwitch } from "./options.js";

/** @type {Record<string, string>} */
const HOLD_REASONS = {
  usage_limit: "has reached its usage limit",
  billing: "has a billing error",
  authentication: "is not logged in",
  rate_limit: "is rate limited",
  overloaded: "reports that its provider is overloaded",
  network: "cannot reach its provider",
  context_length: "has exceeded its context length",
  unknown_model: "does not know the model",
};
const TEMPORARY_HOLD_REASONS = ["usage_limit", "rate_limit", "overloaded", "network"];
/** @type {Record<string, [label: string, className: string]>} */
const CONTENDER_STATUSES = {
  running: ["running", "running"],
  passed: ["check passed", "ok"],
  check_failed: ["check failed", "failed"],
  unchecked: ["finished", "ok"],
  stopped: ["stopped", "closed"],
  failed: ["failed", "failed"],
};

/** @param {SessionContext} context @param {Transcript | undefined} transcript */
export function renderPanels(context, transcript) {
  const { state, activeRun, profile } = context.session;
  const queued = transcript?.queued.filter(({ run }) => run !== activeRun) ?? [];
  const reopen = { label: "Reopen the session", path: `${context.path}/reopen` };
  return h(
    "div",
    "panels",
    profile.race && renderRace(context, profile.race),
    profile.review && state !== "closed" && renderReview(context, profile.review),
    profile.hold && renderHold(context, profile.hold),
    queued.length > 0 &&
      h(
        "ol",
        { class: "panel queue", "aria-label": "Queued prompts" },
        queued.map((group) => renderQueuedPrompt(context, group)),
      ),
    state === "closed" &&
      renderPanel("Closed session", "This session is closed.", renderActionButton("Reopen", reopen)),
  );
}

/** @param {string} name @param {Child} text @param {Child[]} buttons */
function renderPanel(name, text, ...buttons) {
  return h("section", { class: "panel", "aria-label": name }, h("p", {}, text), h("div", "row", ...buttons));
}

/** @param {SessionContext} context @param {BlockGroup} group */
function renderQueuedPrompt({ path }, { run, blocks: [prompt] }) {
  if (prompt?.kind !== "prompt") return null;
  const { text, fileNames } = splitAttachments(prompt.text);
  const summary = [text, ...fileNames].join(" ").trim();
  const drop = { label: `Drop “${summary}”`, path: `${path}/cancel`, body: { run }, subject: `run ${run}` };
  return h(
    "li",
    { key: prompt.id },
    h("span", "muted", "Queued"),
    h("span", { class: "queued-text", title: summary }, summary),
    renderActionButton("Drop", drop, { class: "link" }),
  );
}

/** @param {SessionContext} context @param {QueueHold} hold */
function renderHold(context, { reason, agent, run, resetsAt, resumesAt, alternatives = [] }) {
  const subject = `hold ${run}`;
  const wait = { label: "Wait, then continue", path: `${context.path}/wait`, subject };
  const retry = { label: "Retry the turn", path: `${context.path}/retry`, subject };
  const timing = resumesAt
    ? `It resumes at ${formatTimestamp(resumesAt)}.`
    : resetsAt && `The limit resets at ${formatTimestamp(resetsAt)}.`;
  return renderPanel(
    "Held queue",
    [h("strong", {}, "The queue is held: "), `${agent} ${HOLD_REASONS[reason] ?? "has a provider error"}. `, timing],
    !resumesAt && TEMPORARY_HOLD_REASONS.includes(reason) && renderActionButton("Wait", wait, { class: "primary" }),
    renderActionButton("Retry now", retry),
    alternatives.map((other) =>
      renderActionButton(`Switch to ${other}`, { ...buildAgentSwitch(context, other), subject }),
    ),
  );
}

/** @param {SessionContext} context @param {Review} review */
function renderReview({ session, path }, { number, agent, session: reviewer, state }) {
  const dismissed = getDraft(`dismissed-review.${session.key}`, { number: 0 });
  const reviewerName = reviewer ? h("a", { href: getSessionLink(reviewer) }, agent) : agent;
  if (state === "running") {
    const stop = { label: "Stop the review", path: `${path}/review/stop` };
    return renderPanel("Review", [reviewerName, " is reviewing the changes."], renderActionButton("Stop review", stop));
  }
  if (state !== "finished" || dismissed.number === number) return null;
  const apply = { label: "Apply the review's findings", path: `${path}/review/apply` };
  return renderPanel(
    "Review",
    [reviewerName, " has finished its review. The findings are above."],
    renderActionButton("Apply findings", apply, { class: "primary" }),
    renderIconButton("close", "Dismiss the review", () => (dismissed.number = number)),
  );
}

/** @param {SessionContext} context @param {Race} race */
function renderRace(context, { state, kept, contenders }) {
  const { path } = context;
  const winner = contenders[kept ?? -1];
  if (state === "kept" && winner?.session) {
    return renderPanel("Race", [
      "The race's result continues in ",
      h("a", { href: getSessionLink(winner.session) }, `${winner.agent}'s session`),
      ".",
    ]);
  }
  if (state === "kept" || state === "discarded") return null;
  const discard = { label: "Discard the race", path: `${path}/race/discard` };
  const confirmDiscard = () =>
    confirmAction("Discard every result?", "Their worktrees and branches are removed.", "Discard", discard);
  const heading = {
    running: "The race is running.",
    finished: "The race has finished.",
    keeping: `Keeping ${winner?.agent}…`,
  };
  return h(
    "section",
    { class: "panel race", "aria-label": "Race" },
    h(
      "p",
      {},
      h("strong", {}, heading[state]),
      state === "running" && [" Its approvals are in the ", h("a", { href: buildLink("inbox") }, "inbox"), "."],
    ),
    state === "running" && renderActionButton("Stop race", { label: "Stop the race", path: `${path}/race/stop` }),
    state === "finished" && renderButton("Discard all", confirmDiscard, { class: "danger" }),
    h(
      "ol",
      {},
      contenders.map((contender, index) => renderContender(context, contender, index, state !== "keeping")),
    ),
  );
}

/** @param {SessionContext} context @param {Contender} contender @param {number} index @param {boolean} canKeep */
function renderContender({ path }, { agent, session, result }, index, canKeep) {
  const [status, className] = CONTENDER_STATUSES[result?.status ?? "running"];
  const keep = { label: `Keep ${agent}'s result`, path: `${path}/race/keep`, body: { contender: String(index + 1) } };
  const confirmKeep = () =>
    confirmAction(`Keep ${agent}'s result?`, "The other results' worktrees and branches are removed.", "Keep", keep);
  return h(
    "li",
    {},
    session ? h("a", { href: getSessionLink(session) }, h("strong", {}, agent)) : h("strong", {}, agent),
    h("span", `state ${className}`, status),
    result && renderDiffStat(result),
    result &&
      h(
        "span",
        "muted",
        formatDuration(result.durationMs / 1000),
        result.cost && ` · ${formatMoney(result.cost.amount, result.cost.currency)}`,
      ),
    result &&
      session &&
      h(
        "div",
        "row",
        h("a", { class: "button", href: buildLink("review", session) }, "View diff"),
        canKeep && renderButton("Keep", confirmKeep, { "aria-label": `Keep ${agent}` }),
      ),
  );
}
