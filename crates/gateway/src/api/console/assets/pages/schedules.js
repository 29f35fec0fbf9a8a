// Scheduled prompts.

import { get } from "../lib/api.js";
import { connection } from "../lib/connection.js";
import { getDraft } from "../lib/drafts.js";
import { escapeInvisible, formatDuration, formatTimestamp } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { h } from "../lib/view.js";
import {
  bindValue,
  renderActionButton,
  renderButton,
  renderEmptyState,
  renderError,
  renderField,
  renderPageBody,
  renderPageHeader,
  renderResource,
  renderSelect,
  renderState,
} from "../ui/components.js";
import { confirmAction, openActionDialog } from "../ui/dialog.js";
import { renderDetails } from "./common/components.js";
import { getTitle, listSessions, renderSessionLink } from "./common/session-names.js";

const NEW_THREAD = "new thread";

/** @type {Page} */
export function createSchedulesPage(_, signal) {
  /** @type {Resource<{schedules: Schedule[]}>} */
  const list = new Resource(() => get("/v1/schedules", signal), { signal, intervalMs: 3000 });
  /** @param {{schedules: Schedule[]}} data */
  const renderList = ({ schedules }) =>
    schedules.length === 0
      ? renderEmptyState("No schedules", "A schedule sends a prompt at a set time, once or repeatedly.")
      : h(
          "div",
          "cards",
          schedules.map((schedule) => renderCard(schedule, list.isStale)),
        );
  return () => [
    renderPageHeader(
      "Schedules",
      renderButton("New schedule", () => openScheduleDialog(signal), { class: "primary" }),
    ),
    renderPageBody(renderResource(list, renderList)),
  ];
}

/** @param {Schedule} schedule @param {boolean} isStale */
function renderCard({ id, timing, prompt, aim, author, venue, next, refusal }, isStale) {
  const subject = `/v1/schedules/${encodeURIComponent(id)}`;
  /** @param {string} verb */
  const buildAction = (verb) => ({
    label: `${verb} schedule ${id}`,
    path: `${subject}/${verb.toLowerCase()}`,
    subject,
  });
  const consequences = `This prompt will not be sent again: “${escapeInvisible(prompt).slice(0, 200)}”`;
  const confirmDeletion = () =>
    confirmAction("Delete this schedule?", consequences, "Delete schedule", buildAction("Delete"));
  const channel = venue && `${venue[0].place.account}:${venue[0].place.conversation}`;
  const target = aim.session ? renderSessionLink(aim.session) : h("span", "session-name", `New thread in ${channel}`);
  const toggle = next === null ? "Resume" : "Pause";
  return h(
    "article",
    { key: id, class: "card" },
    h("header", "spread", target, renderState(next === null ? "paused" : "scheduled", isStale)),
    h("pre", { tabindex: 0 }, escapeInvisible(prompt)),
    refusal && renderError(refusal.fault),
    h(
      "div",
      "spread",
      renderDetails(
        next !== null && h("strong", {}, formatNextRun(next)),
        timing.cron ? [h("code", {}, timing.cron), ` ${timing.zone}`] : "once",
        aim.newThread?.agent,
        `by ${escapeInvisible(author.name)}`,
      ),
      h(
        "div",
        "row",
        renderActionButton(toggle, buildAction(toggle)),
        renderButton("Delete", confirmDeletion, { class: "danger" }),
      ),
    ),
  );
}

/** @param {number} time */
function formatNextRun(time) {
  const seconds = (time - Date.now()) / 1000;
  return seconds < 1 ? "Due now" : `${formatTimestamp(time)}, in ${formatDuration(seconds)}`;
}

/** @param {AbortSignal} signal */
function openScheduleDialog(signal) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const draft = getDraft("schedule", { prompt: "", when: "", zone, target: "", channel: "", agent: "" });
  const sessions = new Resource(() => listSessions({}, signal), { signal });

  function renderFields() {
    const { accounts = {}, agents = [] } = connection.gateway ?? {};
    const [account] = Object.keys(accounts);
    /** @type {[string, string][]} */
    const targets = (sessions.data?.sessions ?? []).map((listed) => [listed.session.key, getTitle(listed)]);
    if (account) targets.unshift([NEW_THREAD, "A new thread each time"]);
    /** @type {[string, string][]} */
    const agentOptions = agents.map((agent) => [agent, agent]);
    /** @param {keyof typeof draft} name @param {string} [placeholder] */
    const renderInput = (name, placeholder) => h("input", { required: true, placeholder, ...bindValue(draft, name) });
    return [
      renderField("Prompt", h("textarea", { required: true, autofocus: true, rows: 4, ...bindValue(draft, "prompt") })),
      h(
        "div",
        "field-pair",
        renderField("When", renderInput("when", "2h, 17:30 or 0 9 * * 1-5")),
        renderField("Time zone", renderInput("zone")),
      ),
      renderField(
        "Send to",
        renderSelect({ required: true, ...bindValue(draft, "target") }, [["", "Choose…"], ...targets]),
      ),
      sessions.error && renderError(sessions.error),
      draft.target === NEW_THREAD &&
        h(
          "div",
          "field-pair",
          renderField("Channel", renderInput("channel", `${account}:CHANNEL`)),
          renderField("Agent", renderSelect(bindValue(draft, "agent"), [["", "Default"], ...agentOptions])),
        ),
    ];
  }

  function getAction() {
    const { prompt, when, target, channel, agent } = draft;
    const destination = target === NEW_THREAD ? { to: channel, agent: agent || undefined } : { session: target };
    return { label: "Add a schedule", path: "/v1/schedules", body: { prompt, when, zone: draft.zone, ...destination } };
  }

  const onResult = () => Object.assign(draft, { prompt: "", when: "" });
  openActionDialog({ title: "New schedule", submitLabel: "Add schedule", renderFields, getAction, onResult });
}
