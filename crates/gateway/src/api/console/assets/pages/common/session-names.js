// Names and links for sessions, including those of which a page has only the key.

import { get } from "../../lib/api.js";
import { escapeInvisible, getDisplayState } from "../../lib/format.js";
import { getSessionLink } from "../../lib/router.js";
import { h, redraw } from "../../lib/view.js";

const MAX_AGE_MS = 30_000;
const RETRY_DELAY_MS = 3000;
const MAX_KEYS_PER_REQUEST = 100;

/** @type {Map<string, {listed?: ListedSession | null, expiresAt: number}>} `null` if the session does not exist. */
const cache = new Map();
/** @type {string[]} */
const queuedKeys = [];

/** @param {Record<string, string>} filter @param {AbortSignal} [signal] @returns {Promise<SessionList>} */
export async function listSessions(filter, signal) {
  /** @type {SessionList} */
  const list = await get(`/v1/session-list?${new URLSearchParams(filter)}`, signal);
  for (const listed of list.sessions) cache.set(listed.session.key, { listed, expiresAt: Date.now() + MAX_AGE_MS });
  return list;
}

/** @param {string[]} keys */
async function loadSessions(keys) {
  const { sessions } = await listSessions({ state: "all", keys: keys.join(",") });
  const missingKeys = keys.filter((key) => !sessions.some(({ session }) => session.key === key));
  for (const key of missingKeys) cache.set(key, { listed: null, expiresAt: Date.now() + MAX_AGE_MS });
  redraw();
}

function loadQueuedKeys() {
  // After a failure the key is shown, and a later render requests the session again.
  while (queuedKeys.length > 0) loadSessions(queuedKeys.splice(0, MAX_KEYS_PER_REQUEST)).catch(() => {});
}

/** Returns `undefined` until the session has been loaded. @param {string} key */
export function findSession(key) {
  const { listed, expiresAt = 0 } = cache.get(key) ?? {};
  if (expiresAt < Date.now()) {
    cache.set(key, { listed, expiresAt: Date.now() + RETRY_DELAY_MS });
    if (queuedKeys.push(key) === 1) queueMicrotask(loadQueuedKeys);
  }
  return listed;
}

/** @param {string} key */
export async function fetchSessionTitle(key) {
  await loadSessions([key]).catch(() => {});
  const listed = findSession(key);
  return listed ? getTitle(listed) : key;
}

/** @param {ListedSession} listed */
export function getTitle({ session, title }) {
  return escapeInvisible(session.profile.title ?? session.label ?? title ?? `New ${session.agent} session`);
}

/** @param {ListedSession} listed */
export function getState({ session, attention }) {
  return getDisplayState(session, attention === "approval");
}

/** @param {string} key */
export function renderSessionLink(key) {
  const listed = findSession(key);
  if (listed === null) return h("span", "session-name muted", "Deleted session");
  return h("a", { class: "session-name", href: getSessionLink(key) }, listed ? getTitle(listed) : key);
}
