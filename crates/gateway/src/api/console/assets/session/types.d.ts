// The session page's API bodies, and the transcript that `groupByRun` builds.

interface Profile {
  project: string | null;
  options: { settings: Record<string, string>; permissions: string };
  pullRequest?: PullRequest;
  pullRequestProgress?: "pending" | { retrying?: UserError; succeeded?: string; failed?: UserError };
  hold?: QueueHold;
  review?: Review;
  race?: Race;
  role?: { kind: string; parent: string };
}
interface PullRequest {
  number: number;
  url: string;
  title: string;
  state: "draft" | "open" | "merged" | "closed" | "deleted";
  headCommit: string;
  baseBranch: string;
  checks: { passed: number; failed: number; pending: number };
  hasConflict: boolean;
  watch: "off" | "on" | "fix_limit" | "foreign_push";
}
interface QueueHold {
  reason: string;
  agent: string;
  run: string;
  resetsAt?: number;
  resumesAt?: number;
  alternatives?: string[];
}
interface Review {
  number: number;
  agent: string;
  session: string | null;
  state: "running" | "finished" | "applied" | "stopped" | "failed";
}
interface Race {
  number: number;
  state: "running" | "finished" | "keeping" | "kept" | "discarded";
  kept: number | null;
  contenders: Contender[];
}
interface Contender {
  agent: string;
  session: string | null;
  result: {
    status: "passed" | "check_failed" | "unchecked" | "stopped" | "failed";
    files: number;
    added: number;
    removed: number;
    durationMs: number;
    cost: Cost | null;
  } | null;
}
interface AgentSetting {
  key: string;
  current: string;
  values: { value: string; label: string }[];
}
interface UploadedFile {
  id: string;
  name: string;
}

/** What the session page's controls act on. */
interface SessionContext {
  /** The last confirmed summary. */
  readonly session: Session;
  readonly settings: AgentSetting[];
  readonly isStale: boolean;
  /** The session's API path. */
  readonly path: string;
  /** Shows the gateway's reply, or opens the session that it names. */
  showResult(result: RequestResult): void;
}

/** `unfinished`: its run ended first. */
type DisplayStatus = ProgressStatus | "unfinished";

type BlockContent =
  | { kind: "prompt"; text: string; by: string; at: number; isSteer: boolean }
  | { kind: "text" | "thought" | "notice" | "status"; text: string }
  | { kind: "tool"; tool: Tool; status: DisplayStatus; children: Block[] }
  | { kind: "plan"; steps: { text: string; status: DisplayStatus }[] }
  | { kind: "approval"; approval: Approval; resolution?: ApprovalResolution }
  | { kind: "file"; path: string; bytes: number; fileId?: string }
  | { kind: "fork"; session: string }
  | { kind: "fault"; fault: UserError };

/** `id` is the `seq` of the event that created the block, and `version` that of the last event that changed it. */
type Block = BlockContent & { id: number; version: number };

/** A run's blocks, or one block that belongs to no run. */
interface BlockGroup {
  id: number;
  run: string | null;
  blocks: Block[];
  startedAt?: number;
  end?: { seq: number; at: number; state: "completed" | "cancelled" | "failed" };
  changes?: Changes;
  isUndone?: boolean;
  /** A rewind removed it from the agent's conversation. */
  isRewound?: boolean;
}

interface Transcript {
  /** In the order in which they started. */
  groups: BlockGroup[];
  /** Runs that have not started. Each has its prompt as its first block. */
  queued: BlockGroup[];
}
