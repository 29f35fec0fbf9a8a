// Comments on the lines of a diff, and the one prompt that they become.

import { getSessionPath } from "../../lib/api.js";
import { getDraft } from "../../lib/drafts.js";
import { escapeInvisible, formatCount } from "../../lib/format.js";
import { getSessionLink } from "../../lib/router.js";
import { h } from "../../lib/view.js";
import { bindValue, renderField, renderIconButton } from "../../ui/components.js";
import { openActionDialog } from "../../ui/dialog.js";

const MAX_QUOTED_LINES = 40;
const MAX_QUOTED_LINE_LENGTH = 300;
export const ROW_PREFIXES = { added: "+", removed: "-", context: " ", note: "\\" };

/** @typedef {{comments: ReviewComment[], summary: string}} ReviewDraft */

/** @param {string} session @returns {ReviewDraft} */
export function getReviewDraft(session) {
  return getDraft(`review.${session}`, /** @type {ReviewDraft} */ ({ comments: [], summary: "" }));
}

/** @param {ReviewDraft} draft */
export function listWrittenComments({ comments }) {
  return comments.filter(({ text }) => text.trim());
}

/** @param {ReviewDraft} draft @param {ReviewComment} comment */
export function deleteComment(draft, comment) {
  draft.comments = draft.comments.filter((other) => other !== comment);
}

/** @param {string} path @param {DiffRow} row */
export function getAnchor(path, { kind, oldNumber, newNumber, text }) {
  return JSON.stringify([path, kind === "removed", newNumber ?? oldNumber, text.slice(0, MAX_QUOTED_LINE_LENGTH)]);
}

/** Such as `lines 3-5`. Numbers are those of the new file, unless every row is a removed line. @param {DiffRow[]} rows */
export function formatLineRange(rows) {
  const isRemoved = rows.every(({ newNumber }) => newNumber === undefined);
  const numbers = rows.flatMap(({ oldNumber, newNumber }) => (isRemoved ? oldNumber : newNumber) ?? []);
  const range = numbers.length > 1 ? `lines ${numbers[0]}-${numbers.at(-1)}` : `line ${numbers[0]}`;
  return isRemoved ? `removed ${range}` : range;
}

/** @param {DiffRow[]} rows */
function quoteRows(rows) {
  const lines = rows.slice(0, MAX_QUOTED_LINES).map(({ kind, text }) => {
    const suffix = text.length > MAX_QUOTED_LINE_LENGTH ? "…" : "";
    return ROW_PREFIXES[kind] + text.slice(0, MAX_QUOTED_LINE_LENGTH) + suffix;
  });
  return [...lines, ...(rows.length > lines.length ? ["…"] : [])].join("\n");
}

/** @param {ReviewComment[]} comments @param {string} summary */
function buildPrompt(comments, summary) {
  const sections = comments.map(({ path, source, rows, text }, index) => {
    const quote = quoteRows(rows);
    // The fence must be longer than any run of backticks in the code.
    const fence = "`".repeat(Math.max(2, ...(quote.match(/`+/g) ?? []).map((run) => run.length)) + 1);
    const heading = `Comment ${index + 1}, on \`${path}\`, ${formatLineRange(rows)} (${source}):`;
    return `${heading}\n${fence}diff\n${quote}\n${fence}\n${text.trim()}`;
  });
  return ["Address this review of your changes.", summary.trim(), ...sections].filter(Boolean).join("\n\n");
}

/** It lists the comments on every diff of the session, so that none is sent unseen. @param {string} session */
export function openSendDialog(session) {
  const draft = getReviewDraft(session);
  /** @type {ReviewComment[]} */
  let sentComments = [];

  /** @param {ReviewComment} comment */
  const renderComment = (comment) =>
    h(
      "li",
      { key: comment.anchor, class: "item" },
      h(
        "div",
        "item-text",
        h("code", "path muted", `${escapeInvisible(comment.path)}, ${formatLineRange(comment.rows)}`),
        h("p", "comment-text", comment.text),
      ),
      renderIconButton("close", "Delete comment", (click) => click.detail < 2 && deleteComment(draft, comment)),
    );

  function renderFields() {
    const comments = listWrittenComments(draft);
    const summary = { rows: 3, autofocus: true, required: comments.length === 0, ...bindValue(draft, "summary") };
    return [
      renderField("Overall comment", h("textarea", summary)),
      comments.length > 0 && h("ul", "list", comments.map(renderComment)),
      h("p", "muted", `The agent gets ${formatCount(comments.length, "line comment")}, with the code, as one prompt.`),
    ];
  }

  function getAction() {
    sentComments = listWrittenComments(draft);
    const body = { text: buildPrompt(sentComments, draft.summary) };
    return { label: "Send the review", path: `${getSessionPath(session)}/prompt`, body };
  }

  function onResult() {
    draft.comments = listWrittenComments(draft).filter((comment) => !sentComments.includes(comment));
    draft.summary = "";
    location.hash = getSessionLink(session);
  }

  openActionDialog({ title: "Send review", submitLabel: "Send to agent", renderFields, getAction, onResult });
}
