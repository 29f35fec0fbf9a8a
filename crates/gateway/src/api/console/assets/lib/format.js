// Formats values for display.

/** @param {number} count @param {string} noun */
export function formatCount(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 60) return `${Number(seconds.toPrecision(2))}s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)}m`;
  return seconds < 86_400 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86_400)}d`;
}

/** @param {number} byteCount */
export function formatBytes(byteCount) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const exponent = Math.min(Math.floor(Math.log2(Math.max(byteCount, 1)) / 10), units.length - 1);
  return `${Number((byteCount / 1024 ** exponent).toFixed(1))} ${units[exponent]}`;
}

/** @param {number} timestamp */
export function formatRelativeTime(timestamp) {
  const seconds = (Date.now() - timestamp) / 1000;
  return seconds < 60 ? "now" : `${formatDuration(seconds)} ago`;
}

/** @param {number} timestamp */
export function formatTimestamp(timestamp) {
  const isToday = new Date(timestamp).toDateString() === new Date().toDateString();
  return new Date(timestamp).toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
}

/** @param {Session} session */
export function getSessionName(session) {
  return session.profile.title ?? escapeInvisible(session.label ?? session.key);
}

/** @param {Session} session @param {boolean} hasOpenApproval */
export function getDisplayState(session, hasOpenApproval) {
  if (hasOpenApproval) return "waiting";
  if (session.state === "idle" && !session.awake) return "asleep";
  return session.state === "creating" ? "starting" : session.state;
}

/** @param {Session} session */
export function formatCost(session) {
  const cost = session.profile.usage?.cost;
  return cost ? formatMoney(cost.amount, cost.currency) : "";
}

/** @param {number} amount @param {string} currency */
export function formatMoney(amount, currency) {
  // `currency` comes from the agent, and `Intl` throws unless it is a three-letter code.
  if (!/^[a-z]{3}$/i.test(currency)) return `${amount.toFixed(2)} ${currency}`;
  return amount.toLocaleString([], { style: "currency", currency });
}

/** Excludes a joiner or variation selector after a non-ASCII character: it can be part of an emoji or a word. */
const INVISIBLE = /(?![\n\t]|(?<=[^\p{ASCII}\p{Cf}])(?:\u200c|\u200d|\ufe0e|\ufe0f))[\p{Cc}\p{Cf}\p{DI}\p{Zl}\p{Zp}]/gu;

/**
 * Replaces invisible and bidirectional control characters with `<U+XXXX>`, as the gateway does for agent output.
 * @param {string} text
 */
export function escapeInvisible(text) {
  const formatCodePoint = (/** @type {string} */ character) =>
    `<U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}>`;
  return text.replaceAll("\r\n", "\n").replace(INVISIBLE, formatCodePoint);
}
