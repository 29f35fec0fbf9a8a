// The dialog that starts a session.

import { get, getSessionPath } from "../lib/api.js";
import { connection } from "../lib/connection.js";
import { getDraft } from "../lib/drafts.js";
import { Resource } from "../lib/resource.js";
import { getSessionLink } from "../lib/router.js";
import { h } from "../lib/view.js";
import { bindValue, renderField, renderSelect } from "../ui/components.js";
import { openActionDialog } from "../ui/dialog.js";
import { omitEmptyFields, renderAgentField } from "./controls.js";
import { getFileSelection, uploadFiles } from "./files.js";
import { PERMISSION_RULES } from "./options.js";

/** These fields describe one task. The others are kept for the next session. */
const TASK_FIELDS = { prompt: "", base: "", branch: "", label: "", pr: "", issue: "", permissions: "", agentMode: "" };
const OTHER_FIELDS = { agent: "", project: "", worktree: "", model: "", mode: "", cwd: "", to: "" };
const RECENT_SESSION_COUNT = 50;

export function openSpawnDialog() {
  const draft = getDraft("spawn", { ...TASK_FIELDS, ...OTHER_FIELDS });
  const selection = getFileSelection("spawn");
  /** @type {Map<string, Resource<AgentSetting[]>>} By agent. */
  const knownSettings = new Map();
  const hasAdvancedValues = [draft.mode, draft.to, draft.branch, draft.pr, draft.issue].some(Boolean);

  /** @param {keyof typeof draft} name @param {string} label @param {string} placeholder @param {Attributes} [attributes] */
  const renderInput = (name, label, placeholder, attributes) =>
    renderField(
      label,
      h("input", {
        placeholder,
        autocomplete: "off",
        autocapitalize: "off",
        spellcheck: "false",
        ...attributes,
        ...bindValue(draft, name),
      }),
    );
  /** @param {keyof typeof draft} name @param {string} label @param {[string, string][]} options */
  const renderChoice = (name, label, options) => renderField(label, renderSelect(bindValue(draft, name), options));

  /** @param {"model" | "agentMode"} name @param {string} label @param {string} settingKey */
  function renderAgentSetting(name, label, settingKey) {
    const { agent } = draft;
    if (!knownSettings.has(agent)) knownSettings.set(agent, new Resource(() => fetchKnownSettings(agent)));
    const values = knownSettings.get(agent)?.data?.find(({ key }) => key === settingKey)?.values ?? [];
    return [
      renderInput(name, label, "Default", { list: `${name}-values` }),
      h(
        "datalist",
        { id: `${name}-values` },
        values.map(({ value, label }) => h("option", { value, label })),
      ),
    ];
  }

  function renderFields() {
    const { projects = [], accounts = {} } = connection.gateway ?? {};
    const [account] = Object.keys(accounts);
    const promptAttributes = {
      rows: 4,
      autofocus: true,
      placeholder: "What should the agent do?",
      ...selection.dropAttributes,
    };
    return [
      renderField("Prompt", h("textarea", { ...promptAttributes, ...bindValue(draft, "prompt") })),
      h(
        "div",
        "row spawn-files",
        selection.renderPicker(),
        selection.renderList() || h("span", "muted", "Attach, paste or drop files"),
      ),
      h(
        "div",
        "fields",
        renderAgentField(draft, "Default"),
        renderAgentSetting("model", "Model", "model"),
        renderAgentSetting("agentMode", "Mode", "mode"),
        renderChoice("project", "Project", [["", "Default"], ...projects.map(toOption)]),
        renderChoice("worktree", "Worktree", [
          ["", "Default"],
          ["true", "New worktree"],
          ["false", "None"],
        ]),
        renderInput("base", "Base", "Default branch", { disabled: draft.worktree === "false" }),
        renderChoice("permissions", "Permissions", [
          ["", "Default"],
          ...PERMISSION_RULES.map(({ value }) => toOption(value)),
        ]),
        renderInput("label", "Label", "None"),
        renderInput("cwd", "Directory", "Default"),
      ),
      h(
        "details",
        { class: "more-fields", open: hasAdvancedValues },
        h("summary", {}, "More options"),
        h(
          "div",
          "fields",
          renderInput("branch", "Branch", "From the prompt", { disabled: draft.worktree === "false" }),
          renderInput("pr", "Pull request", "Number or URL"),
          renderInput("issue", "Issue", "Number or URL"),
          renderChoice("mode", "Lifetime", [
            ["", "Until closed"],
            ["oneshot", "One turn"],
          ]),
          account && renderInput("to", "Thread in", `${account}:CHANNEL`),
        ),
      ),
    ];
  }

  async function getAction() {
    const { worktree, ...fields } = omitEmptyFields(
      draft.worktree === "false" ? { ...draft, base: "", branch: "" } : draft,
    );
    const files = selection.files.length > 0 ? await uploadFiles(selection.files) : undefined;
    const body = { ...fields, worktree: worktree && worktree === "true", files };
    return { label: "Start a session", path: "/v1/sessions", body };
  }

  /** @param {RequestResult} result */
  function onResult({ session }) {
    Object.assign(draft, TASK_FIELDS);
    selection.removeFiles(selection.files);
    if (session) location.hash = getSessionLink(session);
  }

  openActionDialog({ title: "New session", submitLabel: "Start", renderFields, getAction, onResult });
}

/** @param {string} value @returns {[string, string]} */
function toOption(value) {
  return [value, value];
}

/** An agent reports its models and modes only once it runs, so they are read from its latest session.
 * @param {string} agent empty for any agent @returns {Promise<AgentSetting[]>} */
async function fetchKnownSettings(agent) {
  /** @type {{sessions: Session[]}} */
  const { sessions } = await get(`/v1/sessions?all=true&limit=${RECENT_SESSION_COUNT}`);
  const latest = sessions.find((session) => !agent || session.agent === agent);
  return latest ? (await get(`${getSessionPath(latest.key)}/options`)).settings : [];
}
