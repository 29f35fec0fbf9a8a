// Tracks whether the gateway responds, by polling its description.

import { get, NetworkError, sleep, toUserError } from "./api.js";
import { checkLogin, loginSignal } from "./login.js";
import { redraw } from "./view.js";

const POLL_INTERVAL_MS = 1000;
const HIDDEN_POLL_INTERVAL_MS = 5000;
const PROBE_TIMEOUT_MS = 5000;

export const connection = {
  /** @type {Gateway | undefined} The last description received. */
  gateway: undefined,
  /** @type {UserError | undefined} Why the last probe failed. All displayed state is stale while this is set. */
  error: undefined,
  /** The last probe got no response at all, not even an error. */
  isOffline: false,
  /** The last probe could not connect. A gateway with no valid login does not listen. */
  isUnreachable: false,
  /** The time of the last successful probe. */
  confirmedAt: Date.now(),
};

/** Emits `reconnect` when a probe succeeds after one failed, and `response` after each probe that got a response. */
export const connectionEvents = new EventTarget();

export async function probeConnection() {
  checkLogin();
  if (loginSignal.aborted) return;
  const hadFailed = connection.error !== undefined;
  try {
    const gateway = await get("/v1/gateway", undefined, PROBE_TIMEOUT_MS);
    Object.assign(connection, {
      gateway,
      error: undefined,
      isOffline: false,
      isUnreachable: false,
      confirmedAt: Date.now(),
    });
    if (hadFailed) connectionEvents.dispatchEvent(new Event("reconnect"));
  } catch (error) {
    const isOffline = error instanceof NetworkError;
    Object.assign(connection, { error: toUserError(error), isOffline, isUnreachable: isOffline && !error.isTimeout });
  }
  if (!connection.isOffline) connectionEvents.dispatchEvent(new Event("response"));
  redraw();
}

export async function monitorConnection() {
  while (!loginSignal.aborted) {
    await probeConnection();
    await sleep(document.hidden ? HIDDEN_POLL_INTERVAL_MS : POLL_INTERVAL_MS);
  }
}

/** Resolves when the next probe gets a response. @param {AbortSignal} signal @returns {Promise<unknown>} */
export function waitForResponse(signal) {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    connectionEvents.addEventListener("response", resolve, { once: true, signal });
    signal.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
}
