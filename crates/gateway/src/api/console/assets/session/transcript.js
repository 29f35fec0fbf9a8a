// Renders a transcript. Only its last `WINDOW_SIZE` blocks are rendered initially, which bounds the size of the DOM.

import { formatDuration } from "../lib/format.js";
import { buildLink } from "../lib/router.js";
import { h, redraw } from "../lib/view.js";
import { renderActionButton, renderButton, renderDiffStat } from "../ui/components.js";
import { renderIcon } from "../ui/icons.js";
import { renderBlock } from "./blocks.js";
import { buildCommand, getTurnNumber, openForkDialog, openRewindDialog } from "./controls.js";

const WINDOW_SIZE = 200;
/** Allows for fractional scroll positions. */
const BOTTOM_THRESHOLD_PX = 3;

/** @param {SessionContext} context @param {AbortSignal} signal */
export function createTranscriptView(context, signal) {
  let [hiddenBlockCount, lastScrollTop, isFollowing] = [0, 0, true];
  const resizeObserver = new ResizeObserver(() => redraw());
  signal.addEventListener("abort", () => resizeObserver.disconnect());

  /** New content also increases the distance to the bottom, so only scrolling up stops following it.
   * @param {{target: HTMLElement}} event */
  function onscroll({ target }) {
    isFollowing = isAtBottom(target) || (isFollowing && target.scrollTop >= lastScrollTop);
    lastScrollTop = target.scrollTop;
  }

  /** @param {HTMLElement} scroller */
  function onrender(scroller) {
    if (!isFollowing && isAtBottom(scroller)) redraw(scrollToLatest);
    if (isFollowing) scroller.scrollTop = scroller.scrollHeight;
    lastScrollTop = scroller.scrollTop;
  }

  /** An expanded block must not scroll away. @param {{target: Element}} event */
  function onclick({ target }) {
    if (target.closest("summary")) isFollowing = false;
  }

  function showEarlier() {
    const anchor = document.querySelector(".group > *");
    [isFollowing, hiddenBlockCount] = [false, Math.max(0, hiddenBlockCount - WINDOW_SIZE)];
    redraw(() => anchor?.scrollIntoView({ block: "center" }));
  }

  function scrollToLatest() {
    isFollowing = true;
    redraw();
  }

  /** @param {Transcript} transcript @param {boolean} isWaiting */
  function renderGroups({ groups, queued }, isWaiting) {
    const { activeRun } = context.session;
    const shownGroups = [...groups, ...queued.filter(({ run }) => run === activeRun)];
    const blockCount = shownGroups.reduce((count, { blocks }) => count + blocks.length, 0);
    if (isFollowing) hiddenBlockCount = Math.max(hiddenBlockCount, blockCount - WINDOW_SIZE);
    let firstIndex = hiddenBlockCount;
    const lastRun = groups.findLast((group) => group.startedAt && !group.isRewound);
    const sections = shownGroups.flatMap((group) => {
      const blocks = group.blocks.filter((block, index) => index >= firstIndex || isOpenApproval(block));
      firstIndex -= group.blocks.length;
      const isWorking = group.run && !group.end && !isWaiting && !context.isStale;
      if (blocks.length === 0) return [];
      return h(
        "div",
        { key: group.id, class: `group${group.run ? " run" : ""}${group.isRewound ? " rewound" : ""}` },
        blocks.map((block) => renderBlock(block, context.path)),
        isWorking && h("div", { class: "working", role: "img", "aria-label": "The agent is working" }),
        renderChanges(context, group),
        renderRunEnd(context, group, group === lastRun),
      );
    });
    return [hiddenBlockCount > 0 && renderButton("Show earlier", showEarlier, { class: "earlier" }), sections];
  }

  /** @param {Transcript | undefined} transcript @param {boolean} isWaiting */
  function render(transcript, isWaiting) {
    const observeSize = (/** @type {Element} */ element) => resizeObserver.observe(element);
    const attributes = { role: "log", "aria-label": "Transcript", tabindex: 0, onscroll, onrender, onclick };
    const content = transcript ? renderGroups(transcript, isWaiting) : h("p", "loading", "Loading…");
    return h(
      "div",
      "transcript-frame",
      h(
        "div",
        { class: "transcript", ...attributes, onmount: observeSize },
        h("div", { class: "column", onmount: observeSize }, content),
      ),
      !isFollowing && renderButton([renderIcon("down"), " Jump to latest"], scrollToLatest, { class: "jump" }),
    );
  }

  return { render, scrollToLatest };
}

/** @param {Element} scroller */
function isAtBottom({ scrollHeight, scrollTop, clientHeight }) {
  return scrollHeight - scrollTop - clientHeight < BOTTOM_THRESHOLD_PX;
}

/** @param {Block} block */
function isOpenApproval(block) {
  return block.kind === "approval" && !block.resolution;
}

/** @param {SessionContext} context @param {BlockGroup} group */
function renderChanges(context, { run, changes, isUndone, isRewound }) {
  if (!changes || !run) return null;
  const { key, state, activeRun, profile } = context.session;
  const canUndo = profile.checkout?.edit?.run === run && !isRewound && !activeRun && state !== "closed";
  const verb = isUndone ? "Redo" : "Undo";
  const undo = buildCommand(context, `${verb} turn ${getTurnNumber(run)}`, `/acp undo --run ${run}`);
  return h(
    "div",
    isUndone ? "changes undone" : "changes",
    isUndone && h("strong", {}, "Undone"),
    renderDiffStat(changes),
    h("code", {}, changes.paths.join(", ")),
    h("a", { class: "button", href: buildLink("review", key, { run }) }, "View diff"),
    canUndo && renderActionButton(verb, undo),
  );
}

/** @param {SessionContext} context @param {BlockGroup} group @param {boolean} isLastRun */
function renderRunEnd(context, { run, startedAt, end, isRewound }, isLastRun) {
  if (!run || !end) return null;
  if (startedAt === undefined) return h("div", "run-end", h("span", {}, "Dropped before it started"));
  const [turn, duration] = [getTurnNumber(run), formatDuration((end.at - startedAt) / 1000)];
  const outcome = { completed: "finished in", cancelled: "cancelled after", failed: "failed after" }[end.state];
  const isEditable = !isRewound && context.session.state !== "closed";
  const renderLink = (/** @type {string} */ text, /** @type {string} */ name, /** @type {() => void} */ open) =>
    renderButton(text, open, { class: "link", "aria-label": name });
  return h(
    "div",
    "run-end",
    h("span", {}, `Turn ${turn} ${outcome} ${duration}`, isRewound && " · removed by a rewind"),
    isEditable && renderLink("Fork", `Fork from turn ${turn}`, () => openForkDialog(context, turn)),
    isEditable && !isLastRun && renderLink("Rewind", `Rewind to turn ${turn}`, () => openRewindDialog(context, turn)),
  );
}
