// Browser notifications for approvals and finished turns.

import { get, sleep } from "../lib/api.js";
import { escapeInvisible } from "../lib/format.js";
import { loginSignal } from "../lib/login.js";
import { getSessionLink } from "../lib/router.js";
import { showToast } from "../lib/toasts.js";
import { getOverview } from "./common/overview.js";
import { fetchSessionTitle } from "./common/session-names.js";

const STORAGE_KEY = "threadbound.notifications";
const POLL_INTERVAL_MS = 2000;
/** A turn's end is committed a moment after its timestamp, so consecutive requests overlap. */
const OVERLAP_MS = 10_000;
/** A long outage or a suspended computer must not end in a flood. */
const MAX_NOTIFICATIONS_PER_POLL = 5;

export function areNotificationsEnabled() {
  return globalThis.Notification?.permission === "granted" && localStorage.getItem(STORAGE_KEY) !== null;
}

export async function toggleNotifications() {
  if (areNotificationsEnabled()) {
    localStorage.removeItem(STORAGE_KEY);
    showToast("Notifications are off.");
  } else if (!isSecureContext || !globalThis.Notification) {
    showToast("This browser allows no notifications here. Open the console on localhost, for example through ssh -L.");
  } else if ((await Notification.requestPermission()) === "granted") {
    localStorage.setItem(STORAGE_KEY, "on");
    showToast("Notifications are on, for approvals and finished turns, while a console tab is open.");
  } else {
    showToast("The browser blocks notifications for this page. Allow them in its site settings.");
  }
}

/**
 * @param {string} session @param {string} heading @param {string} detail
 * @param {string} tag makes several tabs show one notification
 */
async function showNotification(session, heading, detail, tag) {
  const link = getSessionLink(session);
  if (document.hasFocus() && location.hash === link) return;
  const title = `${heading}: ${await fetchSessionTitle(session)}`;
  try {
    const notification = new Notification(title, { body: escapeInvisible(detail), tag, icon: "/console/icon.svg" });
    notification.addEventListener("click", () => {
      location.hash = link;
      focus();
      notification.close();
    });
  } catch {
    // Mobile browsers allow notifications only from a service worker.
    showToast(title);
  }
}

/** Returns a function that reports the approvals which are new since its last call. */
function createApprovalNotifier() {
  /** @type {Set<string> | undefined} */
  let knownIds;
  return () => {
    const approvals = getOverview().approvals.data;
    if (!approvals) return;
    const added = approvals.filter(({ approval }) => knownIds?.has(approval.id) === false && areNotificationsEnabled());
    knownIds = new Set(approvals.map(({ approval }) => approval.id));
    for (const { session, approval } of added.slice(0, MAX_NOTIFICATIONS_PER_POLL)) {
      showNotification(session, approval.hint ? "Question" : "Approval needed", approval.title, approval.id);
    }
  };
}

/** Returns a function that reports the turns which have ended since its last call. */
function createTurnNotifier() {
  /** @type {{since: number, runs: Set<string>} | undefined} */
  let cursor;
  return async () => {
    if (!areNotificationsEnabled()) return void (cursor = undefined);
    /** @type {{turns: EndedTurn[], now: number}} */
    const { turns, now } = await get(`/v1/turns${cursor ? `?since=${cursor.since}` : ""}`, loginSignal);
    const added = turns.filter(({ run, state }) => !cursor?.runs.has(run) && state !== "cancelled");
    cursor = { since: Math.max(cursor?.since ?? now, now - OVERLAP_MS), runs: new Set(turns.map(({ run }) => run)) };
    for (const { session, run, state } of added.slice(0, MAX_NOTIFICATIONS_PER_POLL)) {
      showNotification(session, state === "failed" ? "Turn failed" : "Turn finished", "", run);
    }
  };
}

export async function runNotifier() {
  const [reportApprovals, reportTurns] = [createApprovalNotifier(), createTurnNotifier()];
  while (!loginSignal.aborted) {
    reportApprovals();
    // The banner reports a failed request, and the next one covers the same period.
    await reportTurns().catch(() => {});
    await sleep(POLL_INTERVAL_MS);
  }
}
