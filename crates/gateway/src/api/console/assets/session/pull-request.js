// A session's pull request: its state, its checks and its commands.

import { getDraft } from "../lib/drafts.js";
import { formatTimestamp } from "../lib/format.js";
import { h } from "../lib/view.js";
import { bindValue, renderActionButton, renderButton, renderError, renderField } from "../ui/components.js";
import { confirmAction, openDialog } from "../ui/dialog.js";
import { renderMarkdown } from "../ui/markdown.js";

const WATCH_DESCRIPTIONS = {
  off: "Off",
  on: "On: failed checks and review comments go to the agent",
  fix_limit: "Paused at the limit on automatic fixes",
  foreign_push: "Paused, because someone else pushed last",
};

/** @param {PullRequest} pullRequest */
export function renderCheckCounts({ checks }) {
  const counts = [
    ["failed", checks.failed],
    ["pending", checks.pending],
    ["passed", checks.passed],
  ];
  return counts.map(([state, count]) => count !== 0 && h("span", `check-count ${state}`, `${count} ${state} `));
}

/** @param {SessionContext} context */
export function openPullRequestDialog(context) {
  const draft = getDraft(`pull-request.${context.session.key}`, { title: "" });
  /** @param {string} label @param {string} action @param {string} [text] */
  const buildAction = (label, action, text) => ({
    label,
    path: `${context.path}/pull-request`,
    body: { action, text },
  });
  /** @param {string} label @param {string} action @param {string} [text] @param {string} [className] */
  const renderCommand = (label, action, text, className) =>
    renderActionButton(label, buildAction(label, action, text), { key: label, class: className });

  /** @param {PullRequest} pullRequest */
  function renderOpenCommands({ number, state, baseBranch, watch }) {
    const reopenDialog = () => openPullRequestDialog(context);
    const confirmMerge = () =>
      confirmAction(
        `Merge #${number}?`,
        `It is merged into ${baseBranch}.`,
        "Merge",
        buildAction(`Merge #${number}`, "merge"),
        reopenDialog,
      );
    return [
      renderCommand("Refresh", "status"),
      watch === "on" ? renderCommand("Stop watching", "watch", "off") : renderCommand("Watch", "watch", "on"),
      renderCommand("Push", "push"),
      state === "draft"
        ? renderCommand("Mark as ready", "ready", undefined, "primary")
        : renderButton("Merge", confirmMerge, { class: "primary" }),
    ];
  }

  openDialog("Pull request", () => () => {
    const { pullRequest, pullRequestProgress, checkout } = context.session.profile;
    const isOpen = pullRequest?.state === "draft" || pullRequest?.state === "open";
    const canOpen = !isOpen && context.session.state !== "closed";
    const check = checkout?.check;
    return [
      context.isStale &&
        h("p", "stale-note", "This is the last confirmed state. The gateway has not confirmed it since."),
      pullRequest && renderDetails(pullRequest),
      check &&
        h(
          "p",
          "muted",
          h("code", {}, check.command),
          ` ${check.passed ? "passed" : "failed"} at ${formatTimestamp(check.finishedAt)}`,
        ),
      canOpen &&
        renderField(
          "Title",
          h("input", { placeholder: "From the session", autofocus: true, ...bindValue(draft, "title") }),
        ),
      h("div", { role: "status" }, renderProgress(pullRequestProgress)),
      h(
        "div",
        "row end",
        isOpen && renderOpenCommands(pullRequest),
        canOpen && [renderCommand("Push", "push"), renderCommand("Open a draft", "open", draft.title, "primary")],
      ),
    ];
  });
}

/** @param {PullRequest} pullRequest */
function renderDetails(pullRequest) {
  const { number, url, title, state, baseBranch, headCommit, checks, hasConflict, watch } = pullRequest;
  // The URL comes from the forge.
  const link = { href: /^https?:\/\//.test(url) && url, target: "_blank", rel: "noreferrer" };
  const hasChecks = checks.passed + checks.failed + checks.pending > 0;
  /** @type {[string, Child][]} */
  const rows = [
    ["State", [state, hasConflict && h("span", "removed", ` · conflicts with ${baseBranch}`)]],
    ["Base", baseBranch],
    [
      "Checks",
      [hasChecks ? renderCheckCounts(pullRequest) : "None ", h("span", "muted", `on ${headCommit.slice(0, 7)}`)],
    ],
    ["Watch", WATCH_DESCRIPTIONS[watch]],
  ];
  return [
    h("a", link, h("strong", {}, `#${number} ${title} ↗`)),
    h(
      "dl",
      "properties",
      rows.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
    ),
  ];
}

/** @param {Profile["pullRequestProgress"]} progress */
function renderProgress(progress) {
  if (progress === "pending") return h("p", "muted", "Waiting for the forge…");
  const error = progress?.failed ?? progress?.retrying;
  return [
    error && renderError(error),
    progress?.retrying && h("p", "muted", "The gateway keeps retrying."),
    progress?.succeeded && renderMarkdown(progress.succeeded),
  ];
}
