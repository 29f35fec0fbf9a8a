// All sessions, with search and filters. The filters are in the route's query, so a view can be bookmarked.

import { getSessionPath } from "../lib/api.js";
import { connection } from "../lib/connection.js";
import { escapeInvisible, formatCost, formatCount, formatRelativeTime, formatTimestamp } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { getRoute, getSessionLink, updateQuery } from "../lib/router.js";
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
import { openActionDialog } from "../ui/dialog.js";
import { renderIcon } from "../ui/icons.js";
import { renderDetails, renderPager, renderSegments } from "./common/components.js";
import { getState, getTitle, listSessions } from "./common/session-names.js";

const PAGE_SIZE = 50;
const SEARCH_DELAY_MS = 200;
const MAX_TITLE_LENGTH = 80;

/** @type {[string, string][]} */
const STATE_FILTERS = [
  ["open", "Open"],
  ["attention", "Attention"],
  ["running", "Running"],
  ["closed", "Closed"],
  ["all", "All"],
];
const ATTENTION_LABELS = { approval: "needs an answer", failed: "last turn failed", parked: "undelivered message" };

function getFilter() {
  const { state = "open", text = "", agent = "", project = "", offset = "0" } = Object.fromEntries(getRoute().query);
  return { state, text, agent, project, offset };
}

/** @type {Page} */
export function createSessionsPage(_, signal) {
  const list = new Resource(loadPage, { signal, intervalMs: 3000 });
  let searchTimer = 0;

  /** @returns {Promise<SessionList & {offset: number}>} */
  async function loadPage() {
    const filter = getFilter();
    const page = await listSessions({ ...filter, limit: `${PAGE_SIZE}` }, signal);
    if (page.sessions.length > 0 || Number(filter.offset) === 0) return { ...page, offset: Number(filter.offset) };
    updateQuery({ offset: "" });
    return loadPage();
  }

  /** @param {Record<string, string>} changes */
  function changeFilter(changes) {
    updateQuery({ offset: "", ...changes });
    return list.refresh();
  }

  /** @param {string} text */
  function changeSearchText(text) {
    // A search is mostly for an old session, so it starts with no state filter.
    const isNewSearch = !getFilter().text && !getRoute().query.has("state");
    updateQuery({ text, offset: "", ...(isNewSearch && { state: "all" }) });
    clearTimeout(searchTimer);
    searchTimer = setTimeout(() => list.refresh(), SEARCH_DELAY_MS);
  }

  /** @param {"agent" | "project"} name @param {string} label @param {string[]} configuredValues */
  function renderFilterSelect(name, label, configuredValues) {
    const value = getFilter()[name];
    const values = [...new Set([...configuredValues, value])].filter(Boolean);
    /** @type {Attributes} */
    const attributes = { "aria-label": label, value, oninput: (event) => changeFilter({ [name]: event.target.value }) };
    return values.length > 0 && renderSelect(attributes, [["", `All ${name}s`], ...values.map(toOption)]);
  }

  function renderFilters() {
    const { text, state } = getFilter();
    const placeholder = "Search titles, prompts and answers";
    /** @type {Attributes} */
    const input = {
      type: "search",
      "aria-label": "Search",
      placeholder,
      value: text,
      oninput: (event) => changeSearchText(event.target.value),
    };
    return h(
      "div",
      "filters",
      h("div", "search-field", renderIcon("search"), h("input", input)),
      renderSegments("State", STATE_FILTERS, state, (value) => changeFilter({ state: value })),
      renderFilterSelect("agent", "Agent", connection.gateway?.agents ?? []),
      renderFilterSelect("project", "Project", connection.gateway?.projects ?? []),
    );
  }

  /** @param {SessionList & {offset: number}} page */
  function renderList({ sessions, total, indexing, offset }) {
    const end = offset + sessions.length;
    const range = sessions.length < total ? `${(offset + 1).toLocaleString()}–${end.toLocaleString()} of ` : "";
    /** @param {number} start */
    const createHandler = (start) => () => changeFilter({ offset: `${Math.max(start, 0)}` });
    return [
      indexing && h("p", "notice", "Older sessions are still being indexed, so matches may be missing."),
      total === 0
        ? renderEmptyState("No matching sessions", "A search matches whole words. Try other words or another filter.")
        : [
            h(
              "ul",
              "list",
              sessions.map((listed) => renderRow(listed, list.isStale)),
            ),
            renderPager(
              range + formatCount(total, "session"),
              offset > 0 && createHandler(offset - PAGE_SIZE),
              end < total && createHandler(end),
            ),
          ],
    ];
  }

  return () => {
    const filterError = list.error?.code === "ACP_INVALID_COMMAND" && list.error;
    return [
      renderPageHeader("Sessions"),
      renderPageBody(renderFilters(), filterError ? renderError(filterError) : renderResource(list, renderList)),
    ];
  };
}

/** @param {string} value @returns {[string, string]} */
function toOption(value) {
  return [value, value];
}

/** @param {ListedSession} listed @param {boolean} isStale */
function renderRow(listed, isStale) {
  const { session, attention, excerpt, ownerName } = listed;
  const title = getTitle(listed);
  const reopen = { label: `Reopen ${title}`, path: `${getSessionPath(session.key)}/reopen` };
  return h(
    "li",
    { key: session.key, class: "item" },
    h(
      "div",
      "item-text",
      h("a", { class: "session-name", href: getSessionLink(session.key) }, title),
      renderDetails(
        attention && h("span", "attention", ATTENTION_LABELS[attention]),
        session.label !== title && escapeInvisible(session.label ?? ""),
        session.agent,
        session.profile.project,
        escapeInvisible(ownerName),
        formatCost(session),
        h("span", { title: formatTimestamp(session.activeAt) }, formatRelativeTime(session.activeAt)),
      ),
      excerpt && excerpt !== title && h("q", "excerpt", escapeInvisible(excerpt)),
    ),
    renderState(getState(listed), isStale),
    session.state === "closed"
      ? renderActionButton("Reopen", reopen, { onResult: () => (location.hash = getSessionLink(session.key)) })
      : renderButton("Rename", () => openRenameDialog(session.key, title), { class: "quiet" }),
  );
}

/** @param {string} key @param {string} title */
function openRenameDialog(key, title) {
  const form = { text: title };
  const attributes = { required: true, autofocus: true, maxlength: MAX_TITLE_LENGTH };
  openActionDialog({
    title: "Rename session",
    submitLabel: "Save",
    renderFields: () => renderField("Title", h("input", { ...attributes, ...bindValue(form, "text") })),
    getAction: () => ({ label: `Rename ${title}`, path: `${getSessionPath(key)}/rename`, body: { ...form } }),
  });
}
