// Entry point: login, the shell, routing, keyboard shortcuts and error reporting.

import { ApiError, NetworkError, toUserError } from "./lib/api.js";
import { monitorConnection } from "./lib/connection.js";
import { installClickGuard } from "./lib/guard.js";
import { checkLogin, getToken, logIn, loginSignal } from "./lib/login.js";
import { getRoute } from "./lib/router.js";
import { showToast } from "./lib/toasts.js";
import { h, mount, renderNow } from "./lib/view.js";
import { PAGES } from "./pages/routes.js";
import { createSidebar } from "./pages/sidebar.js";
import { createSessionPage } from "./session/page.js";
import { openSpawnDialog } from "./session/spawn.js";
import { renderEmptyState } from "./ui/components.js";
import { closeDialog, isDialogOpen, renderDialog } from "./ui/dialog.js";
import { renderLoginRequired } from "./ui/logout.js";
import { renderBanner, renderOverlays } from "./ui/overlays.js";

const LOGIN_HASH_PREFIX = "#code=";

/** @type {Map<string, Page>} */
const ROUTES = new Map(Object.entries({ ...PAGES, session: createSessionPage }));

/** @type {Record<string, [string, () => unknown]>} */
const SHORTCUTS = {
  n: ["New session", openSpawnDialog],
  i: ["Inbox", () => (location.hash = "#/inbox")],
  s: ["Search", () => document.getElementById("search")?.focus()],
  j: ["Next session", () => selectAdjacentSession(1)],
  k: ["Previous session", () => selectAdjacentSession(-1)],
  "/": ["Write", () => document.getElementById("message")?.focus()],
};

/** @type {{id: number, view: View, controller: AbortController}} */
let currentPage = { id: 0, view: renderHomePage, controller: new AbortController() };

function openCurrentRoute() {
  const [route, controller] = [getRoute(), new AbortController()];
  const isInSidebar = document.activeElement?.closest("nav");
  currentPage.controller.abort();
  closeDialog();
  const view = ROUTES.get(route.page)?.(route, AbortSignal.any([controller.signal, loginSignal])) ?? renderHomePage;
  currentPage = { id: currentPage.id + 1, view, controller };
  renderNow();
  if (!isInSidebar?.checkVisibility()) document.querySelector("h1")?.focus();
}

function renderHomePage() {
  const items = Object.entries(SHORTCUTS).map(([key, [description]]) => h("li", {}, h("kbd", {}, key), description));
  const description = "Sessions from every chat and terminal appear here in real time.";
  return [
    h("h1", { class: "visually-hidden", tabindex: -1 }, "threadbound"),
    renderEmptyState("Pick a session, or start one", description, h("ul", "shortcuts", items)),
  ];
}

/** @param {View} renderSidebar */
function renderShell(renderSidebar) {
  const { id, view } = currentPage;
  return [
    renderBanner(),
    h("div", view === renderHomePage ? "shell home" : "shell", renderSidebar(), h("main", { key: id }, view())),
    renderDialog(renderOverlays()),
  ];
}

/** @param {number} offset */
function selectAdjacentSession(offset) {
  const links = [...document.querySelectorAll('nav a[href^="#/session/"]')];
  const next = links[links.findIndex((link) => link.ariaCurrent) + offset];
  if (next instanceof HTMLElement) next.click();
}

/** @param {KeyboardEvent} event */
function handleKeydown(event) {
  const field = event.target instanceof HTMLElement && event.target.matches("input, textarea, select") && event.target;
  if (isDialogOpen() || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (field && event.key === "Escape") field.blur();
  if (field || !Object.hasOwn(SHORTCUTS, event.key)) return;
  event.preventDefault();
  SHORTCUTS[event.key][1]();
}

/** @param {Event} event @param {unknown} error */
function handleError(event, error) {
  const isRequestError = error instanceof ApiError || error instanceof NetworkError;
  const isAborted = loginSignal.aborted || (error instanceof DOMException && error.name === "AbortError");
  if (isRequestError || isAborted) event.preventDefault();
  if (isRequestError) showToast(toUserError(error));
}

function startConsole() {
  const renderSidebar = createSidebar();
  installClickGuard();
  monitorConnection();
  mount(document.body, () => renderShell(renderSidebar));
  openCurrentRoute();
  addEventListener("hashchange", openCurrentRoute, { signal: loginSignal });
  addEventListener("keydown", handleKeydown, { signal: loginSignal });
  loginSignal.addEventListener("abort", () => mount(document.body, () => renderLoginRequired(loginSignal.reason)));
}

addEventListener("error", (event) => handleError(event, event.error));
addEventListener("unhandledrejection", (event) => handleError(event, event.reason));
addEventListener("hashchange", () => location.hash.startsWith(LOGIN_HASH_PREFIX) && location.reload());
// Another tab has logged in.
addEventListener("storage", () => loginSignal.aborted && getToken() !== null && location.reload());

/** @type {string | undefined} */
let loginError;
if (location.hash.startsWith(LOGIN_HASH_PREFIX)) {
  loginError = await logIn(location.hash.slice(LOGIN_HASH_PREFIX.length));
  history.replaceState(null, "", "#/");
}
checkLogin();
if (loginSignal.aborted) mount(document.body, () => renderLoginRequired(loginError ?? loginSignal.reason));
else startConsole();
