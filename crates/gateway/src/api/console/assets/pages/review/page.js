// The review screen: the diff of one turn, of the whole session, or of its branch against its base.

import { get, getSessionPath } from "../../lib/api.js";
import { escapeInvisible } from "../../lib/format.js";
import { Resource } from "../../lib/resource.js";
import { getRoute, updateQuery } from "../../lib/router.js";
import { h, memoize } from "../../lib/view.js";
import {
  bindValue,
  renderButton,
  renderDiffStat,
  renderEmptyState,
  renderPageBody,
  renderPageHeader,
  renderResource,
  renderSelect,
} from "../../ui/components.js";
import { renderSessionLink } from "../common/session-names.js";
import { getReviewDraft, listWrittenComments, openSendDialog } from "./comments.js";
import { FileList } from "./files.js";
import { parsePatch } from "./patch.js";
import { renderFileTree } from "./tree.js";

/** @typedef {{changes: Changes | null, files: DiffFile[], notes: string[], fileList: FileList}} LoadedDiff */

/** Returns `session`, `base` or the id of a run. */
function getSelection() {
  const { query } = getRoute();
  return query.get("run") ?? (query.get("scope") === "base" ? "base" : "session");
}

/** @param {string} selection @returns {Record<string, string>} */
function toQuery(selection) {
  return selection === "session" || selection === "base" ? { scope: selection } : { run: selection };
}

/** @param {string} run */
function getTurnNumber(run) {
  return run.split(".").at(-1);
}

/** @type {Page} */
export function createReviewPage({ argument: key }, signal) {
  const [path, draft] = [getSessionPath(key), getReviewDraft(key)];
  const view = { filter: "", isTreeOpen: false, isOutdated: false };
  /** @type {Resource<{turns: TurnChanges[]}>} */
  const turns = new Resource(() => get(`${path}/changes?limit=1000`, signal), { signal });
  /** @type {Resource<Session>} */
  const session = new Resource(loadSession, { signal, intervalMs: 2000 });
  let diff = createDiffResource();

  /** A new turn does not replace the diff that is being read. */
  async function loadSession() {
    /** @type {Session} */
    const summary = await get(path, signal);
    if (session.data && session.data.profile.checkout?.last !== summary.profile.checkout?.last) {
      view.isOutdated = true;
      turns.refresh();
    }
    return summary;
  }

  /** @returns {Resource<LoadedDiff>} */
  function createDiffResource() {
    const query = toQuery(getSelection());
    const source = query.run
      ? `as of turn ${getTurnNumber(query.run)}`
      : `in the ${query.scope === "base" ? "branch" : "session"}'s diff`;
    const loadDiff = async () => {
      const { changes, diff: patch } = await get(`${path}/diff?${new URLSearchParams(query)}`, signal);
      const { files, notes } = parsePatch(patch);
      return { changes, files, notes, fileList: new FileList(files, draft, source) };
    };
    return new Resource(loadDiff, { signal });
  }

  /** @param {string} selection */
  function selectDiff(selection) {
    updateQuery({ run: "", scope: "", ...toQuery(selection) });
    view.isOutdated = false;
    diff = createDiffResource();
  }

  function renderToolbar() {
    const selection = getSelection();
    /** @type {Map<string, string>} */
    const options = new Map([["session", "Whole session"]]);
    if (session.data?.profile.checkout?.worktree || selection === "base")
      options.set("base", "Branch against its base");
    for (const { run, prompt, undone } of turns.data?.turns ?? []) {
      options.set(run, `Turn ${getTurnNumber(run)}${undone ? " (undone)" : ""}: ${escapeInvisible(prompt)}`);
    }
    if (!options.has(selection)) options.set(selection, `Turn ${getTurnNumber(selection)}`);
    const toggleTree = () => (view.isTreeOpen = !view.isTreeOpen);
    const isOutdated = view.isOutdated && !toQuery(selection).run;
    return h(
      "div",
      "review-toolbar",
      renderSelect(
        { "aria-label": "Changes to show", value: selection, oninput: (event) => selectDiff(event.target.value) },
        [...options],
      ),
      diff.data?.changes && [
        renderDiffStat(diff.data.changes),
        renderButton("Files", toggleTree, { class: "tree-toggle", "aria-expanded": view.isTreeOpen }),
      ],
      isOutdated && renderButton("Show newer changes", () => selectDiff(selection), { class: "outdated" }),
    );
  }

  /** @param {LoadedDiff} loaded */
  function renderDiff({ files, notes, fileList }) {
    const filter = view.filter.trim().toLowerCase();
    const matches = files.filter((file) => file.path.toLowerCase().includes(filter));
    /** @param {DiffFile} file */
    const selectFile = (file) => {
      view.isTreeOpen = false;
      fileList.reveal(file);
    };
    return h(
      "div",
      { key: getSelection(), class: view.isTreeOpen ? "review tree-open" : "review" },
      h(
        "section",
        { class: "file-tree", "aria-label": "Changed files" },
        h("input", {
          type: "search",
          placeholder: "Filter files",
          "aria-label": "Filter files",
          ...bindValue(view, "filter"),
        }),
        memoize("tree", [files, filter], () => renderFileTree(matches, selectFile)),
      ),
      h(
        "div",
        { class: "diff-files", tabindex: 0 },
        notes.map((note) => h("p", "notice", escapeInvisible(note))),
        fileList.render(matches),
        matches.length === 0 &&
          files.length > 0 &&
          renderEmptyState("No matching files", "No changed path contains that text."),
      ),
    );
  }

  const renderNoChanges = () =>
    renderEmptyState("No changes", "No file differs. A turn's changes appear when it ends.");
  return () => {
    const commentCount = listWrittenComments(draft).length;
    const sendLabel = ["Send review", commentCount > 0 && h("span", "comment-count", commentCount)];
    const loaded = session.isMissing ? undefined : diff.data;
    return [
      renderPageHeader(
        [h("span", "muted", "Review of "), renderSessionLink(key)],
        renderButton(sendLabel, () => openSendDialog(key), { class: "primary", disabled: session.isMissing }),
      ),
      renderToolbar(),
      loaded?.changes
        ? renderDiff(loaded)
        : renderPageBody(
            session.isMissing ? renderResource(session, renderNoChanges) : renderResource(diff, renderNoChanges),
          ),
    ];
  };
}
