// The sidebar: search, links to the pages, the open sessions and the gateway's health.

import { formatCost, formatRelativeTime } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { buildLink, getRoute, getSessionLink } from "../lib/router.js";
import { h } from "../lib/view.js";
import { openSpawnDialog } from "../session/spawn.js";
import {
  bindValue,
  renderBrand,
  renderButton,
  renderIconButton,
  renderResource,
  renderState,
} from "../ui/components.js";
import { renderIcon } from "../ui/icons.js";
import { logOut } from "../ui/logout.js";
import { renderDetails } from "./common/components.js";
import { getOverview } from "./common/overview.js";
import { getState, getTitle, listSessions } from "./common/session-names.js";
import { isProblem, listHealthChecks } from "./health/checks.js";
import { areNotificationsEnabled, runNotifier, toggleNotifications } from "./notifications.js";

const MAX_LISTED_SESSIONS = 30;

/** @type {[page: string, label: string, icon: import("../ui/icons.js").IconName][]} */
const PAGE_LINKS = [
  ["inbox", "Inbox", "inbox"],
  ["parked", "Parked", "warning"],
  ["sessions", "Sessions", "list"],
  ["schedules", "Schedules", "clock"],
  ["usage", "Usage", "chart"],
  ["worktrees", "Worktrees", "branch"],
  ["health", "Health", "pulse"],
  ["nodes", "Nodes", "server"],
];

/** @returns {View} */
export function createSidebar() {
  const list = new Resource((signal) => listSessions({ limit: `${MAX_LISTED_SESSIONS}` }, signal), {
    intervalMs: 1500,
  });
  const search = { text: "" };
  runNotifier();

  /** @param {SubmitEvent} event */
  function submitSearch(event) {
    event.preventDefault();
    location.hash = buildLink("sessions", "", { text: search.text.trim(), state: "all" });
    search.text = "";
  }

  const searchAttributes = {
    id: "search",
    type: "search",
    placeholder: "Search sessions",
    "aria-label": "Search all sessions",
  };
  return () =>
    h(
      "nav",
      { class: "sidebar", "aria-label": "Console", onrender: updateDocumentTitle },
      h("header", {}, renderBrand(), renderButton("New session", openSpawnDialog, { class: "primary" })),
      h(
        "form",
        { class: "search-field", onsubmit: submitSearch },
        renderIcon("search"),
        h("input", { ...searchAttributes, ...bindValue(search, "text") }),
      ),
      renderPageLinks(),
      h("h2", "heading", "Open sessions"),
      h(
        "div",
        "scroll",
        renderResource(list, (data) => renderSessions(data, list.isStale)),
      ),
      h(
        "footer",
        {},
        renderHealthSummary(),
        renderButton(renderIcon("notification"), toggleNotifications, {
          class: "quiet icon-button",
          title: "Notifications",
          "aria-label": "Notifications",
          "aria-pressed": areNotificationsEnabled(),
        }),
        renderIconButton("logout", "Log out", logOut),
      ),
    );
}

function updateDocumentTitle() {
  const approvalCount = getOverview().approvals.data?.length;
  const title = approvalCount ? `(${approvalCount}) threadbound` : "threadbound";
  if (document.title !== title) document.title = title;
}

function renderPageLinks() {
  const { approvals, status } = getOverview();
  /** @type {Record<string, number | undefined>} */
  const counts = { inbox: approvals.data?.length, parked: status.data?.counts?.parkedMessages };
  const links = PAGE_LINKS.map(([page, label, icon]) =>
    h(
      "a",
      { href: buildLink(page), "aria-current": (getRoute().page === page && "page") || undefined },
      renderIcon(icon),
      label,
      Boolean(counts[page]) && h("span", page === "inbox" ? "count urgent" : "count", counts[page]?.toLocaleString()),
    ),
  );
  return h("div", "page-links", links);
}

/** @param {SessionList} list @param {boolean} isStale */
function renderSessions({ sessions, total }, isStale) {
  if (total === 0) return h("p", "muted sidebar-note", "No open sessions.");
  return [
    h(
      "div",
      "sessions",
      sessions.map((listed) => renderSession(listed, isStale)),
    ),
    total > sessions.length &&
      h("a", { class: "sidebar-note", href: "#/sessions" }, `Show all ${total.toLocaleString()}`),
  ];
}

/** @param {ListedSession} listed @param {boolean} isStale */
function renderSession(listed, isStale) {
  const { session, attention } = listed;
  const queue = session.queued > 0 && `${session.queued} queued`;
  const parked = attention === "parked" && h("span", "attention", "undelivered");
  return h(
    "a",
    {
      key: session.key,
      href: getSessionLink(session.key),
      "aria-current": getRoute().argument === session.key ? "page" : undefined,
    },
    h("strong", {}, getTitle(listed)),
    renderState(getState(listed), isStale),
    renderDetails(parked, session.agent, session.thread?.account, queue, formatCost(session)),
    h("span", "muted", formatRelativeTime(session.activeAt)),
  );
}

function renderHealthSummary() {
  const [worst] = listHealthChecks();
  const text = !worst ? "Checking…" : isProblem(worst) ? `${worst.subject}: ${worst.state}` : "All components ok";
  const state = worst && !isProblem(worst) ? "ok" : (worst?.state ?? "unknown");
  return h("a", { class: "health-summary", href: "#/health", title: worst?.text }, h("span", `state ${state}`, text));
}
