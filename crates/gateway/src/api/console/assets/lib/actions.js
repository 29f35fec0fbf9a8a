// A user's mutations. Each is pending, and can be withdrawn, until the gateway confirms or rejects it.

import { generateIdempotencyKey, NetworkError, post, sleep } from "./api.js";
import { connection, probeConnection, waitForResponse } from "./connection.js";
import { loginSignal } from "./login.js";
import { refreshResources } from "./resource.js";
import { showToast } from "./toasts.js";
import { redraw } from "./view.js";

const MAX_REFRESH_WAIT_MS = 1000;

/**
 * @typedef {object} Action
 * @property {string} label what it does, such as "Allow `make`"
 * @property {string} path
 * @property {object} [body]
 * @property {string} [subject] what it acts on, by default `path`. It replaces another pending action on that subject
 * @property {string} [key] the idempotency key
 * @property {AbortSignal} [signal] withdraws it
 */

/** @typedef {{action: Action, startedAt: number, wasSent: boolean, controller: AbortController}} PendingAction */

/** @type {Map<string, PendingAction>} By subject. */
export const pendingActions = new Map();

/**
 * Posts `action` until the gateway responds, then reloads the polled resources. Nothing is sent while the gateway is
 * known to be offline, so an action that is withdrawn in that time has certainly not happened.
 *
 * Rejects with an `ApiError`, which a toast shows unless it is caught, or with an `AbortError`, which is ignored, if the
 * action is withdrawn or repeats a pending one.
 * @param {Action} action @returns {Promise<any>}
 */
export async function runAction(action) {
  const { path, body, subject = path, key = generateIdempotencyKey() } = action;
  action.signal?.throwIfAborted();
  const earlier = pendingActions.get(subject);
  if (earlier?.action.path === path && JSON.stringify(earlier.action.body) === JSON.stringify(body)) {
    throw new DOMException("The action is already pending.", "AbortError");
  }
  if (earlier) withdrawAction(earlier);
  const pending = { action, startedAt: Date.now(), wasSent: false, controller: new AbortController() };
  const { signal } = pending.controller;
  const isPending = () => pendingActions.get(subject) === pending;
  action.signal?.addEventListener("abort", () => isPending() && withdrawAction(pending), { signal });
  loginSignal.addEventListener("abort", () => pending.controller.abort(), { signal });
  pendingActions.set(subject, pending);
  redraw();
  try {
    for (let mustWait = connection.isOffline; ; mustWait = true) {
      if (mustWait) await waitForResponse(signal);
      pending.wasSent = true;
      try {
        const result = await post(path, body, { key, signal });
        // The control stays busy until the new state replaces it.
        await Promise.race([refreshResources(), sleep(MAX_REFRESH_WAIT_MS)]);
        return result;
      } catch (error) {
        if (!(error instanceof NetworkError)) throw error;
        await probeConnection();
      }
    }
  } finally {
    if (isPending()) pendingActions.delete(subject);
    pending.controller.abort();
    redraw();
  }
}

/** @param {PendingAction} pending */
export function withdrawAction({ action, wasSent, controller }) {
  controller.abort();
  const outcome = wasSent ? "It was already sent, so the gateway may still apply it." : "It was not sent.";
  showToast(`Withdrawn: ${action.label}. ${outcome}`);
}

/** @param {string} subject */
export function getPendingAction(subject) {
  return pendingActions.get(subject)?.action;
}
