// The pages other than a session's, by the first segment of their route.

import { createHealthPage } from "./health/page.js";
import { createInboxPage } from "./inbox.js";
import { createNodesPage } from "./nodes.js";
import { createParkedPage } from "./parked.js";
import { createReviewPage } from "./review/page.js";
import { createSchedulesPage } from "./schedules.js";
import { createSessionsPage } from "./sessions.js";
import { createUsagePage } from "./usage.js";
import { createWorktreesPage } from "./worktrees.js";

/** @type {Record<string, Page>} */
export const PAGES = {
  health: createHealthPage,
  inbox: createInboxPage,
  nodes: createNodesPage,
  parked: createParkedPage,
  review: createReviewPage,
  schedules: createSchedulesPage,
  sessions: createSessionsPage,
  usage: createUsagePage,
  worktrees: createWorktreesPage,
};
