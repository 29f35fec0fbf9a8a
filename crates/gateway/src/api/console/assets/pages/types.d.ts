// The fields of the API bodies that only these pages read.

interface ListedSession {
  session: Session;
  title: string | null;
  ownerName: string;
  excerpt: string | null;
  attention?: "approval" | "failed" | "parked";
}
interface SessionList {
  sessions: ListedSession[];
  total: number;
  indexing: boolean;
}
interface OpenApproval {
  session: string;
  approval: Approval;
  askedAt: number;
  expiresAt: number;
}
interface ParkedMessage {
  id: number;
  place: ConversationRef;
  url: string | null;
  session: string | null;
  reason: string;
  queuedAt: number;
  text: string;
}
interface GatewayStatus {
  now: number;
  health: { store: UserError | null; gateway?: UserError; accounts: Gateway["accounts"] };
  counts: {
    openSessions: number;
    liveAgents: number;
    pendingMessages: number;
    parkedMessages: number;
    oldestUnsentAt: number | null;
  } | null;
}
interface HealthCheck {
  subject: string;
  state: string;
  /** Markdown. */
  text?: string;
  fix?: string;
}
interface Diagnostic {
  level: "ok" | "warning" | "fault";
  subject: string;
  text: string;
  fix?: string;
}
interface TurnCounts {
  start: number;
  completed: number;
  failed: number;
  cancelled: number;
}
interface EndedTurn {
  session: string;
  run: string;
  state: "completed" | "failed" | "cancelled";
  endedAt: number;
}
interface TurnChanges {
  run: string;
  prompt: string;
  changes: Changes;
  undone: boolean;
}
interface Schedule {
  id: string;
  timing: { zone: string; cron?: string };
  prompt: string;
  aim: { session?: string; newThread?: { agent: string | null } };
  author: { name: string };
  venue: [{ place: ConversationRef }, unknown] | null;
  next: number | null;
  refusal?: { fault: UserError };
}
interface UsageGroup {
  id: string;
  name?: string;
  tokens: number | null;
  costs: { amount: number; currency: string }[];
}
interface BudgetStatus {
  name: string;
  period: string;
  user: string | null;
  project: string | null;
  agent: string | null;
  currency: string | null;
  used: number;
  limit: number;
  resetsAt: number;
}
interface UsageReport {
  firstDay: string;
  lastDay: string;
  total: UsageGroup;
  users: UsageGroup[];
  projects: UsageGroup[];
  agents: UsageGroup[];
  days: UsageGroup[];
  budgets: BudgetStatus[];
}
interface WorktreeUsage {
  session: string;
  path: string;
  state: "open" | "warm" | "closed" | "orphaned";
  contents: {
    branch: string | null;
    sizeBytes: number;
    uncommittedCount: number;
    unpushedCount: number;
    keepReason: string | null;
  };
}
interface FleetNode {
  name: string;
  present: boolean;
  lapsedMs: number;
  draining: boolean;
  liveSessions: number;
  capacity: number;
  duties: string[];
  version: string;
}

interface DiffRow {
  kind: "added" | "removed" | "context" | "note";
  text: string;
  oldNumber?: number;
  newNumber?: number;
}
interface DiffFile {
  index: number;
  path: string;
  status: "added" | "deleted" | "modified";
  added: number;
  removed: number;
  /** What the diff says besides its lines, such as a change of mode. */
  notes: string[];
  hunks: { header: string; rows: DiffRow[] }[];
}
interface ReviewComment {
  /** Identifies the last of its lines in any diff that has that line. */
  anchor: string;
  path: string;
  /** Which diff its line numbers refer to. */
  source: string;
  rows: DiffRow[];
  text: string;
}
