// The inbox: the pending approvals and questions of all sessions.

import { formatTimestamp } from "../lib/format.js";
import { h } from "../lib/view.js";
import { renderApproval } from "../ui/approval.js";
import { renderEmptyState, renderPageBody, renderPageHeader, renderResource } from "../ui/components.js";
import { renderDetails } from "./common/components.js";
import { getOverview } from "./common/overview.js";
import { findSession, renderSessionLink } from "./common/session-names.js";

/** @type {Page} */
export function createInboxPage() {
  return () => [renderPageHeader("Inbox"), renderPageBody(renderResource(getOverview().approvals, renderApprovals))];
}

/** @param {OpenApproval[]} approvals */
function renderApprovals(approvals) {
  if (approvals.length === 0) {
    return renderEmptyState("No pending approvals", "Approvals and questions from every session appear here.");
  }
  return h("div", "cards", approvals.map(renderCard));
}

/** @param {OpenApproval} open */
function renderCard({ session, approval, expiresAt }) {
  const expiry = `denied at ${formatTimestamp(expiresAt)} if nobody answers`;
  return h(
    "article",
    { key: approval.id },
    h("p", "source", renderSessionLink(session), renderDetails(findSession(session)?.session.agent, expiry)),
    renderApproval(approval),
  );
}
