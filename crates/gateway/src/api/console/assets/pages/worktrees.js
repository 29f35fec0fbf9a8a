// The worktrees on the gateway's disk. Listing them runs git in each, so the list is not polled.

import { get } from "../lib/api.js";
import { escapeInvisible, formatBytes, formatCount, formatTimestamp } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { buildLink } from "../lib/router.js";
import { h } from "../lib/view.js";
import {
  renderButton,
  renderEmptyState,
  renderPageBody,
  renderPageHeader,
  renderResource,
  renderState,
} from "../ui/components.js";
import { confirmAction } from "../ui/dialog.js";
import { createResultBar, renderDetails, renderSection, renderStatistic } from "./common/components.js";
import { renderSessionLink } from "./common/session-names.js";

/** @type {Partial<Record<WorktreeUsage["state"], string>>} */
const NAMES_WITHOUT_SESSION = { warm: "Prepared for a future session", orphaned: "No session in the store" };

/** @type {Page} */
export function createWorktreesPage(_, signal) {
  /** @type {Resource<{worktrees: WorktreeUsage[]}>} */
  const list = new Resource(() => get("/v1/worktrees", signal, 0), { signal });
  const resultBar = createResultBar();

  function confirmPruning() {
    const consequences =
      "This removes each worktree that has no open session, no uncommitted file and no unpushed commit.";
    const action = { label: "Prune worktrees", path: "/v1/worktrees/prune" };
    confirmAction("Prune worktrees?", consequences, "Prune worktrees", action, (result) => {
      resultBar.show(result);
      return list.refresh();
    });
  }

  /** @param {{worktrees: WorktreeUsage[]}} data */
  function renderList({ worktrees }) {
    if (worktrees.length === 0) {
      return renderEmptyState(
        "No worktrees",
        "A session that is started with a worktree gets its own directory and branch.",
      );
    }
    const prunable = worktrees.filter((worktree) => isUnused(worktree) && !formatWork(worktree));
    const withWork = worktrees.filter(formatWork);
    return [
      h(
        "div",
        "grid",
        renderTotal("On disk", worktrees),
        renderTotal("With unpushed work", withWork),
        renderTotal("Can be pruned", prunable),
      ),
      renderSection(
        "Directories",
        `at ${formatTimestamp(list.confirmedAt)}`,
        h("ul", "list", worktrees.map(renderRow)),
      ),
    ];
  }

  return () => [
    renderPageHeader(
      "Worktrees",
      renderButton("Refresh", () => list.refresh()),
      renderButton("Prune", confirmPruning, { class: "danger" }),
    ),
    resultBar.render(),
    renderPageBody(renderResource(list, renderList)),
  ];
}

/** @param {WorktreeUsage} worktree */
function isUnused({ state }) {
  return state === "closed" || state === "orphaned";
}

/** Returns an empty string if the worktree holds no work. @param {WorktreeUsage} worktree */
function formatWork({ contents: { uncommittedCount, unpushedCount, keepReason } }) {
  const parts = [
    uncommittedCount > 0 && formatCount(uncommittedCount, "uncommitted file"),
    unpushedCount > 0 && formatCount(unpushedCount, "unpushed commit"),
    keepReason,
  ];
  return parts.filter(Boolean).join(", ");
}

/** @param {string} label @param {WorktreeUsage[]} worktrees */
function renderTotal(label, worktrees) {
  const byteCount = worktrees.reduce((sum, { contents }) => sum + contents.sizeBytes, 0);
  return renderStatistic(label, worktrees.length.toLocaleString(), formatBytes(byteCount));
}

/** @param {WorktreeUsage} worktree */
function renderRow(worktree) {
  const { session, path, state, contents } = worktree;
  const [name, work] = [NAMES_WITHOUT_SESSION[state], formatWork(worktree)];
  return h(
    "li",
    { key: path, class: "item" },
    h(
      "div",
      "item-text",
      name ? h("span", "session-name", name) : renderSessionLink(session),
      renderDetails(
        work && h("span", "attention", work),
        escapeInvisible(contents.branch ?? "detached HEAD"),
        formatBytes(contents.sizeBytes),
        !name && h("a", { href: buildLink("review", session, { scope: "base" }) }, "Review"),
      ),
      h("code", "path muted", escapeInvisible(path)),
    ),
    renderState(state),
  );
}
