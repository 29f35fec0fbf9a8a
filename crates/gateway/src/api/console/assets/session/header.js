// The session page's header: its title, its confirmed state and options, and its actions.

import { connection } from "../lib/connection.js";
import { escapeInvisible, formatCost, getDisplayState, getSessionName } from "../lib/format.js";
import { buildLink, getSessionLink } from "../lib/router.js";
import { h } from "../lib/view.js";
import { renderButton, renderPageHeader, renderStaleNote, renderState } from "../ui/components.js";
import { renderIcon } from "../ui/icons.js";
import { splitAttachments } from "./blocks.js";
import { openActionMenu } from "./controls.js";
import { openAgentDialog, openPermissionsDialog, openSettingDialog } from "./options.js";
import { openPullRequestDialog, renderCheckCounts } from "./pull-request.js";

const MAX_TITLE_LENGTH = 200;

/**
 * @param {SessionContext} context @param {Transcript | undefined} transcript @param {boolean} isWaiting
 * @param {import("../lib/resource.js").Resource<unknown>} summary
 */
export function renderHeader(context, transcript, isWaiting, summary) {
  const { session } = context;
  return renderPageHeader(
    getTitle(session, transcript),
    session.profile.checkout &&
      h("a", { class: "button wide-only", href: buildLink("review", session.key) }, "Changes"),
    renderButton(["Actions ", renderIcon("expand")], () => openActionMenu(context)),
    h("div", "session-facts", renderState(getDisplayState(session, isWaiting), context.isStale), renderFacts(session)),
    h("div", "session-options", renderOptions(context)),
    !connection.error && renderStaleNote(summary),
  );
}

/** @param {Session} session @param {Transcript | undefined} transcript */
function getTitle(session, transcript) {
  const prompt = (transcript?.groups.find(({ run }) => run) ?? transcript?.queued[0])?.blocks[0];
  if (session.label || session.profile.title || prompt?.kind !== "prompt") return getSessionName(session);
  return splitAttachments(prompt.text).text.trim().split("\n", 1)[0].slice(0, MAX_TITLE_LENGTH) || session.key;
}

/** @param {Session} session */
function renderFacts(session) {
  const { cwd, node, thread, threadUrl, profile } = session;
  const { project, usage, role } = profile;
  const worktree = profile.checkout?.worktree;
  const { remote, baseRef } = worktree?.source ?? {};
  const base = remote ? `${remote}/${baseRef ?? "HEAD"}` : (baseRef ?? worktree?.base.slice(0, 7));
  const [cost, directory] = [formatCost(session), escapeInvisible(cwd)];
  const threadLink = threadUrl && { href: threadUrl, target: "_blank", rel: "noreferrer" };
  return [
    h(
      "span",
      { title: directory },
      "in ",
      project ??
        escapeInvisible(worktree?.repository ?? cwd)
          .split("/")
          .at(-1),
    ),
    worktree &&
      h(
        "span",
        { class: "branch", title: directory },
        renderIcon("branch"),
        ` ${escapeInvisible(worktree.branch)}`,
        base && ` from ${base}`,
      ),
    role && h("a", { href: getSessionLink(role.parent) }, `${role.kind} of another session`),
    node && h("span", {}, `on ${node}`),
    thread &&
      (threadLink ? h("a", threadLink, `${thread.account} thread ↗`) : h("span", {}, `${thread.account} thread`)),
    cost && h("span", {}, cost),
    usage && usage.size > 0 && h("span", {}, `${Math.round((100 * usage.used) / usage.size)}% of context`),
  ];
}

/** @param {SessionContext} context */
function renderOptions(context) {
  const { agent, state, awake, profile } = context.session;
  const { pullRequest, options } = profile;
  /** @param {string} name @param {Child} value @param {() => void} open */
  const renderChip = (name, value, open) =>
    renderButton([h("span", "muted", `${name} `), value], open, {
      key: name,
      class: "chip",
      disabled: state === "closed",
    });
  /** @param {AgentSetting} setting */
  const renderSetting = (setting) => {
    const getLabel = (/** @type {string} */ value) =>
      setting.values.find((option) => option.value === value)?.label ?? value;
    // A stopped agent confirms a choice when it next starts.
    const requested = awake ? setting.current : (options.settings[setting.key] ?? setting.current);
    const value = requested === setting.current ? getLabel(requested) : `${getLabel(requested)} (requested)`;
    return renderChip(setting.key.replaceAll("_", " "), value, () => openSettingDialog(context, setting));
  };
  return [
    renderChip("agent", agent, () => openAgentDialog(context)),
    context.settings.map(renderSetting),
    renderChip("permissions", options.permissions, () => openPermissionsDialog(context)),
    pullRequest &&
      renderButton(
        [
          h("span", "muted", `pull request #${pullRequest.number} `),
          `${pullRequest.state} `,
          renderCheckCounts(pullRequest),
        ],
        () => openPullRequestDialog(context),
        { class: "chip" },
      ),
  ];
}
