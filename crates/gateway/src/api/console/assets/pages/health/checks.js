// Derives the state of each component from what the gateway last confirmed.

import { connection } from "../../lib/connection.js";
import { formatCount, formatDuration } from "../../lib/format.js";
import { getOverview } from "../common/overview.js";

/** The most severe first. Every other state is healthy. */
const PROBLEM_STATES = ["failed", "unknown", "degraded", "connecting"];
const MAX_DELIVERY_DELAY_MS = 60_000;

/** @param {HealthCheck} check */
export function isProblem({ state }) {
  return PROBLEM_STATES.includes(state);
}

/** The most severe first. Empty until the first response or failure. @returns {HealthCheck[]} */
export function listHealthChecks() {
  const { data, error = connection.error, isStale } = getOverview().status;
  const checks = isStale ? listUnconfirmedChecks(error) : data ? listConfirmedChecks(data) : [];
  const getRank = (/** @type {HealthCheck} */ check) =>
    isProblem(check) ? PROBLEM_STATES.indexOf(check.state) : PROBLEM_STATES.length;
  return checks.toSorted((left, right) => getRank(left) - getRank(right));
}

/** @param {UserError | undefined} error @returns {HealthCheck[]} */
function listUnconfirmedChecks(error) {
  // A login is checked in the store, so every request fails if that cannot be read.
  const cause =
    error?.code === "ACP_STORE_UNAVAILABLE"
      ? checkError("store", error)
      : { subject: "gateway", state: "unknown", text: error?.cause ?? "The gateway is not responding." };
  // An account's failure is permanent, and the gateway exits once all have failed.
  const accountChecks = Object.entries(connection.gateway?.accounts ?? {}).map(([subject, { state, reason }]) =>
    state === "failed" ? { subject, state, text: reason } : { subject, state: "unknown" },
  );
  const others = ["gateway", "store", "delivery"].filter((subject) => subject !== cause.subject);
  return [cause, ...accountChecks, ...others.map((subject) => ({ subject, state: "unknown" }))];
}

/** @param {GatewayStatus} status @returns {HealthCheck[]} */
function listConfirmedChecks(status) {
  const { gateway, store, accounts } = status.health;
  const accountChecks = Object.entries(accounts).map(([subject, { state, reason }]) => ({
    subject,
    state,
    text: state === "standby" ? `Node \`${reason}\` holds the connection.` : reason,
  }));
  return [checkError("gateway", gateway), checkError("store", store), ...accountChecks, checkDelivery(status)];
}

/** @param {string} subject @param {UserError | null | undefined} error @returns {HealthCheck} */
function checkError(subject, error) {
  return error ? { subject, state: "failed", text: error.cause, fix: error.fix } : { subject, state: "ok" };
}

/** It reads the outbox, so it also covers the other nodes of a fleet. @param {GatewayStatus} status */
function checkDelivery({ now, counts }) {
  if (!counts) return { subject: "delivery", state: "unknown" };
  const delayMs = now - (counts.oldestUnsentAt ?? now);
  const problems = [
    delayMs > MAX_DELIVERY_DELAY_MS && `The oldest unsent message has waited for ${formatDuration(delayMs / 1000)}.`,
    counts.parkedMessages > 0 && `A platform rejected ${formatCount(counts.parkedMessages, "message")}. See Parked.`,
  ].filter(Boolean);
  return { subject: "delivery", state: problems.length > 0 ? "degraded" : "ok", text: problems.join(" ") };
}
