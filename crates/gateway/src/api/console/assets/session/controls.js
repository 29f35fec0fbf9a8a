// A session's action menu, and the dialogs that it opens.

import { connection } from "../lib/connection.js";
import { getDraft } from "../lib/drafts.js";
import { buildLink } from "../lib/router.js";
import { h } from "../lib/view.js";
import { bindValue, renderButton, renderField, renderSelect } from "../ui/components.js";
import { confirmAction, openActionDialog, openDialog } from "../ui/dialog.js";
import { runAction } from "../lib/actions.js";
import { openPullRequestDialog } from "./pull-request.js";

/**
 * An action that sends a chat command.
 * @param {SessionContext} context @param {string} label @param {string} command identifies the action's subject
 * @param {string} [value]
 */
export function buildCommand({ path }, label, command, value = "") {
  return { label, path: `${path}/messages`, body: { text: `${command} ${value}` }, subject: `${path} ${command}` };
}

/** @param {string} run */
export function getTurnNumber(run) {
  return Number(run.split(".").at(-1));
}

/** @param {{agent: string}} draft @param {string} defaultLabel */
export function renderAgentField(draft, defaultLabel) {
  /** @type {[string, string][]} */
  const options = (connection.gateway?.agents ?? []).map((agent) => [agent, agent]);
  return renderField("Agent", renderSelect(bindValue(draft, "agent"), [["", defaultLabel], ...options]));
}

/** @param {SessionContext} context */
export function openActionMenu(context) {
  const { session, path, showResult } = context;
  const [isOpen, hasWorktree] = [session.state !== "closed", Boolean(session.profile.checkout?.worktree)];
  /** @param {string} label @param {string} route */
  const run = (label, route) => runAction({ label, path: `${path}/${route}` }).then(showResult);
  /** @type {[isAvailable: boolean, label: string, description: string, open: () => unknown][]} */
  const entries = [
    [
      Boolean(session.profile.checkout),
      "Changes",
      "Read and comment on the diff",
      () => (location.hash = buildLink("review", session.key)),
    ],
    [isOpen && hasWorktree, "Pull request", "Push, open, watch or merge", () => openPullRequestDialog(context)],
    [isOpen && hasWorktree, "Check", "Run the project's check command", () => run("Run the check", "check")],
    [
      isOpen && Boolean(session.profile.checkout),
      "Review",
      "Another agent reviews the changes",
      () => openReviewDialog(context),
    ],
    [
      isOpen && Boolean(session.profile.checkout),
      "Race",
      "Several agents try one prompt",
      () => openRaceDialog(context),
    ],
    [isOpen, "Fork", "Continue in a new session", () => openForkDialog(context)],
    [isOpen, "Rename", "Also renames its thread", () => openRenameDialog(context)],
    [isOpen, "Clear context", "The agent forgets the conversation", () => confirmReset(context)],
    [isOpen && session.awake, "Sleep", "End the agent until the next prompt", () => run("End the agent", "sleep")],
    [isOpen, "Close", "End the session, and keep its transcript", () => confirmClose(context)],
    [!isOpen, "Reopen", "Continue this session", () => run("Reopen the session", "reopen")],
    [true, "Delete", "Erase the session", () => confirmDelete(context)],
  ];
  openDialog("Actions", ({ close }) => () => {
    /** @param {(typeof entries)[number]} entry */
    const renderEntry = ([isAvailable, label, description, open]) =>
      isAvailable &&
      renderButton(
        [h("strong", {}, label), h("span", "muted", description)],
        (click) => click.detail > 1 || (close(), open()),
      );
    return h("div", "action-menu", entries.map(renderEntry));
  });
}

/** @param {SessionContext} context */
function confirmClose({ path, showResult }) {
  const consequences = "The agent is terminated, and running and queued turns are cancelled. The transcript is kept.";
  confirmAction(
    "Close this session?",
    consequences,
    "Close session",
    { label: "Close the session", path: `${path}/close` },
    showResult,
  );
}

/** @param {SessionContext} context */
function confirmDelete({ path }) {
  const consequences = "The session is closed, and its transcript and attachments are erased. This cannot be undone.";
  confirmAction("Delete this session?", consequences, "Delete session", {
    label: "Delete the session",
    path: `${path}/delete`,
  });
}

/** @param {SessionContext} context */
function confirmReset(context) {
  const consequences = "The agent starts again without this conversation. The files and the transcript are kept.";
  confirmAction(
    "Clear the agent's context?",
    consequences,
    "Clear context",
    buildCommand(context, "Clear the context", "/new"),
  );
}

/** @param {SessionContext} context */
function openRenameDialog({ session, path }) {
  const draft = getDraft(`rename.${session.key}`, { text: "" });
  draft.text ||= session.profile.title ?? "";
  openActionDialog({
    title: "Rename",
    submitLabel: "Rename",
    renderFields: () =>
      renderField("Title", h("input", { required: true, autofocus: true, ...bindValue(draft, "text") })),
    getAction: () => ({ label: "Rename the session", path: `${path}/rename`, body: { ...draft } }),
    onResult: () => (draft.text = ""),
  });
}

/** @param {SessionContext} context @param {number} [turn] by default, the last */
export function openForkDialog({ session, path, showResult }, turn) {
  const draft = getDraft(`fork.${session.key}`, { agent: "", prompt: "" });
  openActionDialog({
    title: turn ? `Fork from turn ${turn}` : "Fork",
    submitLabel: "Fork",
    renderFields: () => [
      h("p", "muted", "A new session continues from the end of that turn. This session is unchanged."),
      renderField(
        "Prompt",
        h("textarea", { rows: 3, autofocus: true, placeholder: "Optional", ...bindValue(draft, "prompt") }),
      ),
      renderAgentField(draft, "The same"),
    ],
    getAction: () => ({ label: "Fork the session", path: `${path}/fork`, body: { turn, ...omitEmptyFields(draft) } }),
    onResult: (result) => {
      draft.prompt = "";
      showResult(result);
    },
  });
}

/** @param {SessionContext} context @param {number} turn */
export function openRewindDialog({ session, path }, turn) {
  const hasWorktree = Boolean(session.profile.checkout?.worktree);
  const form = { keepFiles: !hasWorktree };
  const checkbox = () => h("input", { type: "checkbox", disabled: !hasWorktree, ...bindValue(form, "keepFiles") });
  openActionDialog({
    title: `Rewind to turn ${turn}?`,
    submitLabel: "Rewind",
    isDestructive: true,
    renderFields: () => [
      h(
        "p",
        {},
        `The agent forgets every turn after turn ${turn}.`,
        !form.keepFiles && " The files return to their state at its end.",
      ),
      h("label", "choice", checkbox(), "Keep the files as they are"),
    ],
    getAction: () => ({ label: `Rewind to turn ${turn}`, path: `${path}/rewind`, body: { turn, ...form } }),
  });
}

/** @param {SessionContext} context */
function openReviewDialog({ session, path }) {
  const draft = getDraft(`review-request.${session.key}`, { agent: "", instructions: "" });
  openActionDialog({
    title: "Review the changes",
    submitLabel: "Start review",
    renderFields: () => [
      renderField(
        "Instructions",
        h("textarea", { rows: 3, autofocus: true, placeholder: "Optional", ...bindValue(draft, "instructions") }),
      ),
      renderAgentField(draft, "Default"),
    ],
    getAction: () => ({ label: "Start a review", path: `${path}/review`, body: omitEmptyFields(draft) }),
    onResult: () => (draft.instructions = ""),
  });
}

/** @param {SessionContext} context */
function openRaceDialog({ session, path }) {
  const draft = getDraft(`race.${session.key}`, { prompt: "", agents: /** @type {string[]} */ ([]) });
  /** @param {string} agent */
  const renderAgent = (agent) => {
    const checked = draft.agents.includes(agent);
    const oninput = () =>
      (draft.agents = checked ? draft.agents.filter((other) => other !== agent) : [...draft.agents, agent]);
    return h("label", { key: agent, class: "choice" }, h("input", { type: "checkbox", checked, oninput }), agent);
  };
  openActionDialog({
    title: "Race",
    submitLabel: "Start race",
    renderFields: () => [
      h("p", "muted", "Each agent works on the prompt in a worktree of its own. You keep one result."),
      renderField("Prompt", h("textarea", { rows: 3, required: true, autofocus: true, ...bindValue(draft, "prompt") })),
      h(
        "div",
        { class: "choices", role: "group", "aria-label": "Agents" },
        connection.gateway?.agents.map(renderAgent),
      ),
    ],
    getAction: () => ({ label: "Start a race", path: `${path}/race`, body: { ...draft } }),
    onResult: () => (draft.prompt = ""),
  });
}

/** @param {Record<string, string>} fields */
export function omitEmptyFields(fields) {
  return Object.fromEntries(
    Object.entries(fields).flatMap(([name, value]) => (value.trim() ? [[name, value.trim()]] : [])),
  );
}
