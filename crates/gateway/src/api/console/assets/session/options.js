// Dialogs that change a session's agent, its settings and its permission rule.

import { connection } from "../lib/connection.js";
import { h } from "../lib/view.js";
import { openActionDialog } from "../ui/dialog.js";
import { buildCommand } from "./controls.js";

/** @typedef {{value: string, label: string, description?: string}} Choice */

/** @type {Choice[]} */
export const PERMISSION_RULES = [
  { value: "ask", label: "ask", description: "Each request waits for an answer." },
  { value: "deny", label: "deny", description: "Every request is rejected." },
  { value: "auto", label: "auto", description: "Approved in a worktree, in a sandbox with a network allowlist." },
  { value: "allow", label: "allow", description: "Every request is approved." },
];

/**
 * @param {string} title @param {Choice[]} choices @param {string} current
 * @param {(value: string) => import("../lib/actions.js").Action} buildAction @param {string} [note]
 */
function openChoiceDialog(title, choices, current, buildAction, note) {
  let selected = current;
  /** @param {Choice} choice */
  const renderChoice = ({ value, label, description }) =>
    h(
      "label",
      { key: value, class: "choice" },
      h("input", {
        type: "radio",
        name: "choice",
        checked: value === selected,
        autofocus: value === current,
        oninput: () => (selected = value),
      }),
      h("span", {}, label, description && h("span", "muted", description)),
    );
  openActionDialog({
    title,
    submitLabel: "Apply",
    renderFields: () => [
      note && h("p", "muted", note),
      h("div", { class: "choices", role: "radiogroup", "aria-label": title }, choices.map(renderChoice)),
    ],
    getAction: () => buildAction(selected),
  });
}

/** @param {SessionContext} context @param {AgentSetting} setting */
export function openSettingDialog(context, { key, current, values }) {
  const quote = (/** @type {string} */ text) => `"${text.replaceAll('"', '""')}"`;
  openChoiceDialog(`Choose the ${key.replaceAll("_", " ")}`, values, current, (value) =>
    buildCommand(context, `Set the ${key} to ${value}`, `/acp set --option ${quote(key)} --`, value),
  );
}

/** @param {SessionContext} context */
export function openPermissionsDialog(context) {
  openChoiceDialog("Permission requests", PERMISSION_RULES, context.session.profile.options.permissions, (rule) =>
    buildCommand(context, `Set permissions to ${rule}`, "/acp permissions", rule),
  );
}

/** @param {SessionContext} context */
export function openAgentDialog(context) {
  const choices = (connection.gateway?.agents ?? []).map((agent) => ({ value: agent, label: agent }));
  const note = "The new agent continues in the same directory, and is given this conversation.";
  openChoiceDialog("Switch agent", choices, context.session.agent, (agent) => buildAgentSwitch(context, agent), note);
}

/** @param {SessionContext} context @param {string} agent */
export function buildAgentSwitch({ path }, agent) {
  return { label: `Switch to ${agent}`, path: `${path}/agent`, body: { agent } };
}
