// The messages that a platform rejected permanently.

import { get } from "../lib/api.js";
import { escapeInvisible, formatCount, formatTimestamp } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { h } from "../lib/view.js";
import {
  renderActionButton,
  renderEmptyState,
  renderPageBody,
  renderPageHeader,
  renderResource,
} from "../ui/components.js";
import { renderMarkdown } from "../ui/markdown.js";
import { createResultBar, renderDetails, renderPager } from "./common/components.js";
import { getOverview } from "./common/overview.js";
import { renderSessionLink } from "./common/session-names.js";

const PAGE_SIZE = 25;

/** @typedef {{messages: ParkedMessage[], next: number | null}} ParkedPage */

/** @type {Page} */
export function createParkedPage(_, signal) {
  /** @type {number[]} The `after` of each page from the second to the current one. */
  const cursors = [];
  const resultBar = createResultBar();
  const page = new Resource(loadPage, { signal, intervalMs: 2000 });

  /** @returns {Promise<ParkedPage>} */
  async function loadPage() {
    const after = cursors.at(-1);
    // One more than is shown, to learn whether another page exists.
    /** @type {ParkedPage} */
    const { messages, next } = await get(`/v1/parked?limit=${PAGE_SIZE + 1}&after=${after ?? 0}`, signal);
    if (messages.length === 0 && after !== undefined) {
      if (cursors.at(-1) === after) cursors.pop();
      return loadPage();
    }
    return { messages: messages.slice(0, PAGE_SIZE), next: messages[PAGE_SIZE] ? messages[PAGE_SIZE - 1].id : next };
  }

  /** @param {ParkedPage} page */
  function renderMessages({ messages, next }) {
    if (messages.length === 0) {
      return renderEmptyState("Nothing is parked", "Messages that a platform rejects permanently appear here.");
    }
    const total = getOverview().status.data?.counts?.parkedMessages;
    const isOnlyPage = cursors.length === 0 && next === null;
    const count = isOnlyPage ? messages.length : total;
    const summary = [!isOnlyPage && `Page ${cursors.length + 1}`, count && formatCount(count, "message")];
    const showPrevious = () => cursors.pop() && page.refresh();
    const showNext = () => next !== null && !cursors.includes(next) && cursors.push(next) && page.refresh();
    return [
      h(
        "div",
        "cards",
        messages.map((message) => renderCard(message, resultBar.show)),
      ),
      renderPager(summary.filter(Boolean).join(" · "), cursors.length > 0 && showPrevious, next !== null && showNext),
    ];
  }

  const retryAll = { label: "Retry all parked messages", path: "/v1/parked/retry?wait=true" };
  return () => [
    renderPageHeader(
      "Parked messages",
      Boolean(page.data?.messages.length) && renderActionButton("Retry all", retryAll, { onResult: resultBar.show }),
    ),
    resultBar.render(),
    renderPageBody(renderResource(page, renderMessages)),
  ];
}

/** @param {ParkedMessage} message @param {(result: RequestResult) => unknown} onResult */
function renderCard({ id, place: { account }, url, session, reason, queuedAt, text }, onResult) {
  const subject = `/v1/parked/${id}`;
  const retry = { label: "Retry a parked message", path: `${subject}/retry?wait=true`, subject };
  const discard = { label: "Discard a parked message", path: `${subject}/discard`, subject };
  const destination = url
    ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, `${account} conversation`)
    : account;
  const source = session ? renderSessionLink(session) : h("span", "session-name", "Reply to a command");
  return h(
    "article",
    { key: id },
    h("p", "source", source, renderDetails(destination, formatTimestamp(queuedAt))),
    h(
      "div",
      "card",
      h("div", "notice", renderMarkdown(reason)),
      h("pre", { tabindex: 0 }, escapeInvisible(text)),
      h(
        "div",
        "row",
        renderActionButton("Retry", retry, { class: "primary", onResult }),
        renderActionButton("Discard", discard, { class: "danger", onResult }),
      ),
    ),
  );
}
