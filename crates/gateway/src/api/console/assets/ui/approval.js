// Renders an approval request or question, and its answer form.

import { runAction } from "../lib/actions.js";
import { getDraft } from "../lib/drafts.js";
import { escapeInvisible } from "../lib/format.js";
import { h } from "../lib/view.js";
import { bindValue, renderActionButton } from "./components.js";
import { renderDiff } from "./diff.js";
import { renderMarkdown } from "./markdown.js";

/** @type {Record<string, string>} */
const BUTTON_CLASSES = { allow_once: "primary", reject_once: "danger", reject_always: "danger" };
const PERSISTENCE_WARNING =
  "The agent may save an “always” or “don't ask again” answer in its own settings, where it also applies to other sessions and worktrees.";

/** The approval whose answer field had the focus when it was submitted. The next field of its form takes the focus. */
let lastTypedAnswer = { id: "", at: 0 };
const FOCUS_TRANSFER_TIMEOUT_MS = 60_000;

/** @param {Approval} approval @param {ApprovalResolution} [resolution] */
export function renderApproval(approval, resolution) {
  const { id, title, subject, hint } = approval;
  // Some agents use a command as its own title.
  const command = title.replace(/^`(.*)`$/s, "$1");
  const isRepeated = subject?.text === command || subject?.text.startsWith(`${command}\n# `);
  const status = resolution
    ? renderOutcome(approval, resolution)
    : h("span", "asking", hint ? "The agent asks" : "Approval needed");
  return h(
    "section",
    { key: id, class: resolution ? "approval" : "approval open", tabindex: -1 },
    h("header", {}, h("strong", {}, isRepeated ? "Command" : escapeInvisible(title)), status),
    subject?.type === "diff" && renderDiff(subject.text),
    subject && subject.type !== "diff" && h("pre", { tabindex: 0 }, escapeInvisible(subject.text)),
    !subject && !hint && h("p", "muted", "The agent provided no details of this action."),
    !resolution && renderAnswerForm(approval),
  );
}

/** @param {Approval} approval @param {ApprovalResolution} resolution */
function renderOutcome({ choices }, { choice, by: responder, words: answerText }) {
  if (responder === null) return h("span", "muted", "Not answered");
  const chosen = choice === null ? undefined : choices[choice];
  const isRejected = chosen ? chosen.kind.startsWith("reject") : answerText === undefined;
  return h("span", isRejected ? "removed" : "added", `${answerText ?? chosen?.label ?? "Denied"} · ${responder}`);
}

/** @param {Approval} approval */
function renderAnswerForm({ id, title, choices, hint, subject }) {
  /** @param {string} answer @param {ApprovalDecision} verdict */
  const buildAction = (answer, verdict) => ({
    label: escapeInvisible(`${answer}: ${title}`),
    path: `/v1/approvals/${encodeURIComponent(id)}`,
    body: { verdict },
  });
  const buttons = choices.map(({ label, kind }, index) =>
    renderActionButton(escapeInvisible(label) || index + 1, buildAction(label, { choose: index + 1 }), {
      class: BUTTON_CLASSES[kind],
    }),
  );
  const mayPersist = choices.some(
    ({ kind, label }) => kind.endsWith("_always") && !/this (session|conversation)/i.test(label),
  );
  return h(
    "div",
    "answers",
    mayPersist && subject?.type !== "host" && h("p", "muted", PERSISTENCE_WARNING),
    h("div", "row", buttons),
    hint && [renderMarkdown(hint), renderTextAnswer(id, (text) => buildAction(`Answer “${text}”`, { say: text }))],
  );
}

/** @param {string} id @param {(text: string) => import("../lib/actions.js").Action} buildAction */
function renderTextAnswer(id, buildAction) {
  const draft = getDraft(`answer.${id}`, { text: "" });
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    lastTypedAnswer = { id, at: Date.now() };
    return runAction(buildAction(draft.text));
  };
  /** @param {HTMLElement} input */
  const onmount = (input) => {
    const isNextField = lastTypedAnswer.id !== id && Date.now() - lastTypedAnswer.at < FOCUS_TRANSFER_TIMEOUT_MS;
    const hasFocusElsewhere = document.activeElement?.matches("a, button, input, select, textarea");
    if (isNextField && !hasFocusElsewhere) input.focus();
  };
  const inputAttributes = { required: true, "aria-label": "Your answer", placeholder: "Your answer", onmount };
  return h(
    "form",
    { class: "row", onsubmit },
    h("input", { ...inputAttributes, ...bindValue(draft, "text") }),
    h("button", {}, "Reply"),
  );
}
