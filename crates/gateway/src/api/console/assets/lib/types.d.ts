// The fields of the API bodies that the console reads. `GET /openapi.json` has the full schemas.

interface UserError {
  code: string;
  cause: string;
  fix: string;
  detail?: string;
}
interface ConversationRef {
  account: string;
  conversation: string;
}
interface RequestResult {
  session: string | null;
  run: string | null;
  text: string;
}
interface Changes {
  files: number;
  added: number;
  removed: number;
  paths: string[];
}
interface Usage {
  used: number;
  size: number;
  cost?: Cost;
}
interface Cost {
  amount: number;
  currency: string;
}
interface Tool {
  id: string;
  title: string;
  status: ProgressStatus;
  command?: string;
  input?: string;
  output?: string;
  exit_code?: number;
  parent?: string;
}
interface PlanStep {
  text: string;
  status: ProgressStatus;
}
type ProgressStatus = "pending" | "in_progress" | "completed" | "failed";
type ApprovalDecision = { choose: number } | { say: string };

interface Gateway {
  version: string;
  accounts: Record<string, { state: string; reason?: string }>;
  agents: string[];
  projects: string[];
}

interface Session {
  key: string;
  label: string | null;
  agent: string;
  cwd: string;
  node: string | null;
  state: "creating" | "idle" | "running" | "cancelling" | "error" | "closed";
  awake: boolean;
  thread: ConversationRef | null;
  threadUrl: string | null;
  activeRun: string | null;
  queued: number;
  lastSeq: number;
  activeAt: number;
  profile: Profile;
}
interface Profile {
  title: string | null;
  usage: Usage | null;
  checkout: Checkout | null;
}
interface Checkout {
  worktree: {
    repository: string;
    branch: string;
    base: string;
    source?: { remote: string | null; baseRef: string | null };
  } | null;
  last: string | null;
  edit: { run: string; undone: boolean } | null;
  check?: { command: string; passed: boolean; finishedAt: number };
}

interface Approval {
  id: string;
  title: string;
  subject: { type: "command" | "diff" | "input" | "host"; text: string } | null;
  choices: { label: string; kind: string }[];
  hint?: string;
}

interface ApprovalResolution {
  id: string;
  choice: number | null;
  by: string | null;
  words?: string;
}

type SessionEvent = { seq: number; run: string | null; at: number } & (
  | { kind: "spawned"; agent: string; cwd: string }
  | { kind: "bound"; place: ConversationRef }
  | { kind: "run_queued" | "steered" | "tuned"; text: string; by: string }
  | { kind: "run_edited" | "text" | "thought"; text: string }
  | { kind: "subagent_text"; parent: string; text: string; is_thought?: boolean }
  | { kind: "notice"; text: string; undo?: "applied" | "failed" }
  | { kind: "forked"; position: { session: string; seq: number } }
  | { kind: "rewound"; position: { session: string; seq: number } }
  | { kind: "unbound" | "agent_ready" | "agent_ended" | "run_started" | "usage" | "reset" }
  | { kind: "tool"; tool: Tool }
  | { kind: "plan"; steps: PlanStep[] }
  | { kind: "approval_asked"; approval: Approval }
  | ({ kind: "approval_settled" } & ApprovalResolution)
  | { kind: "run_ended"; outcome: { state: "completed" | "cancelled" } | { state: "failed"; fault: UserError } }
  | { kind: "changed"; changes: Changes }
  | { kind: "file"; path: string; bytes: number; id?: string }
  | { kind: "closed"; fault: UserError | null }
);

interface Attributes {
  /** Identifies an element among its siblings, so that it keeps its focus and state when they change. */
  key?: string | number;
  /** Called once the element is in the document. */
  onmount?: (element: any) => unknown;
  /** Called after each render of the element. */
  onrender?: (element: any) => unknown;
  [handler: `on${string}`]: ((event: any) => unknown) | undefined;
  [attribute: string]: any;
}
interface VirtualNode {
  tag: string;
  key?: string | number;
  attributes: Attributes;
  children: Child[];
  text?: string;
  dependencies?: unknown[];
  build?: () => VirtualNode;
}
type Child = VirtualNode | string | number | boolean | null | undefined | Child[];
type View = () => Child;

interface Route {
  page: string;
  argument: string;
  query: URLSearchParams;
}
/** Creates a page's state, and returns its view. `signal` is aborted when the user leaves the page. */
type Page = (route: Route, signal: AbortSignal) => View;

declare var trustedTypes:
  | { createPolicy(name: string, rules: { createHTML(html: string): string }): { createHTML(html: string): string } }
  | undefined;
