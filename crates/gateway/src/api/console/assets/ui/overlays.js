// The connection banner, the list of pending actions, and toasts.

import { pendingActions, withdrawAction } from "../lib/actions.js";
import { connection } from "../lib/connection.js";
import { formatTimestamp } from "../lib/format.js";
import { dismissToast, toasts } from "../lib/toasts.js";
import { h } from "../lib/view.js";
import { renderButton, renderError, renderIconButton } from "./components.js";

/** An action that is confirmed sooner is never listed. */
const PENDING_DISPLAY_DELAY_MS = 1500;

export function renderBanner() {
  const { error, isUnreachable, confirmedAt } = connection;
  const command = h("code", {}, "threadbound console");
  return h(
    "div",
    { class: "banner", role: "status" },
    error && [
      h("strong", {}, error.cause),
      ` This page shows the state at ${formatTimestamp(confirmedAt)}, and keeps retrying. `,
      isUnreachable
        ? ["If the gateway is running, your login has ended: run ", command, " for a new link."]
        : error.fix,
    ],
  );
}

export function renderOverlays() {
  const delayedActions = [...pendingActions].filter(
    ([, { startedAt }]) => connection.error || Date.now() - startedAt > PENDING_DISPLAY_DELAY_MS,
  );
  return h(
    "div",
    { key: "overlays", class: "overlays", "aria-live": "polite" },
    delayedActions.map(([subject, pending]) => renderPendingAction(subject, pending)),
    [...toasts].map(renderToast),
  );
}

/** @param {string} subject @param {import("../lib/actions.js").PendingAction} pending */
function renderPendingAction(subject, pending) {
  const status = pending.wasSent ? "Waiting for the gateway to confirm" : "Not sent yet";
  return h(
    "div",
    { key: subject, class: "toast pending-action" },
    h("p", {}, h("strong", {}, pending.action.label), h("span", "muted", status)),
    renderButton("Withdraw", () => withdrawAction(pending), { "data-guard": true }),
  );
}

/** @param {import("../lib/toasts.js").Toast} toast */
function renderToast(toast) {
  const { id, content } = toast;
  const isError = typeof content !== "string";
  return h(
    "div",
    { key: id, class: isError ? "toast error" : "toast", role: isError && "alert" },
    isError ? renderError(content) : h("p", {}, content),
    renderIconButton("close", "Dismiss this message", () => dismissToast(toast)),
  );
}
