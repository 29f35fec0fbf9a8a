// The state that the sidebar shares with the pages. It is polled, since a browser allows six connections per host, and
// each tab already uses one for a session's events.

import { get } from "../../lib/api.js";
import { Resource } from "../../lib/resource.js";

/** @type {{approvals: Resource<OpenApproval[]>, status: Resource<GatewayStatus>} | undefined} */
let overview;

/** The first call starts the polling, so it must come after the login. */
export function getOverview() {
  overview ??= {
    approvals: new Resource(listApprovals, { intervalMs: 1000 }),
    status: new Resource((signal) => get("/v1/gateway/status", signal), { intervalMs: 3000 }),
  };
  return overview;
}

/** Oldest first, so that a new approval moves no other. @param {AbortSignal} signal */
async function listApprovals(signal) {
  /** @type {OpenApproval[]} */
  const approvals = [];
  for (let query = ""; ;) {
    const page = await get(`/v1/approvals${query}`, signal);
    approvals.push(...page.approvals);
    if (page.next === null) return approvals.toSorted((left, right) => left.askedAt - right.askedAt);
    query = `?after=${encodeURIComponent(page.next)}`;
  }
}
