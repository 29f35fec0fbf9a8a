// The session page: header, transcript, panels and composer.

import { get, getSessionPath } from "../lib/api.js";
import { Resource } from "../lib/resource.js";
import { getSessionLink } from "../lib/router.js";
import { h, redraw } from "../lib/view.js";
import { renderEmptyState, renderPageBody, renderPageHeader, renderResource } from "../ui/components.js";
import { createComposer } from "./composer.js";
import { followEvents } from "./events.js";
import { groupByRun } from "./grouping.js";
import { renderHeader } from "./header.js";
import { renderPanels } from "./panels.js";
import { createTranscriptView } from "./transcript.js";

const POLL_INTERVAL_MS = 1000;
const REFRESH_DELAY_MS = 30;
/** These events change nothing in the summary. */
const OUTPUT_KINDS = ["text", "thought", "subagent_text", "tool", "plan"];

/** @typedef {Resource<{session: Session, settings: AgentSetting[]}>} Summary */

/** @type {Page} */
export function createSessionPage({ argument: name }, signal) {
  /** @type {Summary} */
  const summary = new Resource(
    async () => {
      const path = getSessionPath(summary.data?.session.key ?? name);
      const [session, { settings }] = await Promise.all([get(path, signal), get(`${path}/options`, signal)]);
      return { session, settings };
    },
    { signal, intervalMs: POLL_INTERVAL_MS },
  );
  /** @type {View | undefined} */
  let renderSession;

  return () => {
    if (summary.isMissing && summary.data) {
      const message = renderEmptyState("This session was deleted", "Its transcript and files are erased.");
      return [renderPageHeader("Deleted session"), message];
    }
    if (!summary.data) return [renderPageHeader(name), renderPageBody(renderResource(summary, () => null))];
    renderSession ??= createSessionView(summary, summary.data, signal);
    return renderSession();
  };
}

/** @param {Summary} summary @param {NonNullable<Summary["data"]>} initialData @param {AbortSignal} signal @returns {View} */
function createSessionView(summary, initialData, signal) {
  const { key, lastSeq: initialLastSeq } = initialData.session;
  /** @type {SessionContext} */
  const context = {
    path: getSessionPath(key),
    get session() {
      return (summary.data ?? initialData).session;
    },
    get settings() {
      return (summary.data ?? initialData).settings;
    },
    get isStale() {
      return summary.isStale;
    },
    showResult({ session, run, text }) {
      if (session && session !== key && !signal.aborted) location.hash = getSessionLink(session);
      else composer.showReply(run ? "" : text);
    },
  };
  const transcriptView = createTranscriptView(context, signal);
  const composer = createComposer(context, transcriptView.scrollToLatest);

  /** @type {SessionEvent[]} */
  const events = [];
  /** @type {Transcript | undefined} Unset until the history has arrived. */
  let transcript;
  let [hasNewEvents, refreshTimer] = [false, 0];

  /** @param {SessionEvent} event */
  function handleEvent(event) {
    events.push(event);
    if (event.seq < initialLastSeq) return;
    hasNewEvents = true;
    redraw();
    if (event.seq <= context.session.lastSeq || OUTPUT_KINDS.includes(event.kind)) return;
    clearTimeout(refreshTimer);
    refreshTimer = setTimeout(() => summary.isMissing || summary.refresh(), REFRESH_DELAY_MS);
  }
  const isComplete = () => context.session.state === "closed" && context.session.lastSeq <= (events.at(-1)?.seq ?? 0);
  followEvents(context.path, signal, handleEvent, isComplete);

  return () => {
    if (hasNewEvents) [transcript, hasNewEvents] = [groupByRun(events), false];
    const activeGroup = transcript?.groups.findLast((group) => group.run && !group.end);
    const isWaiting = Boolean(activeGroup?.blocks.some((block) => block.kind === "approval" && !block.resolution));
    return h(
      "div",
      { class: "session", ...composer.dropAttributes },
      renderHeader(context, transcript, isWaiting, summary),
      transcriptView.render(transcript, isWaiting),
      h("footer", "dock", h("div", "column", renderPanels(context, transcript), composer.render())),
    );
  };
}
