//! A session's state machine. Each input changes the session and adds to its [`Effects`]; nothing else happens until
//! the caller has committed both. A session that failed to commit is discarded and reloaded from the store.
//!
//! | Module | Responsibility |
//! |---|---|
//! | `state` | The session's data, and the six states derived from it |
//! | `stored` | The stored forms of pending approvals, option changes and jobs |
//! | `lifecycle` | Spawning, resetting and closing |
//! | `deletion` | Closing for erasure |
//! | `reopen` | Opening a closed session again |
//! | `thread` | Creating, binding and unbinding a thread |
//! | `queue` | Accepting, steering and cancelling prompts |
//! | `queue_edit` | Listing, editing and removing queued prompts |
//! | `hold` | Holding the queue after a provider error, and waiting for a limit to reset |
//! | `hold_offer` | The message that offers the ways to end a hold |
//! | `fallback` | Continuing a held queue with another agent |
//! | `participants` | Naming senders, asides and co-owners |
//! | `refetch` | Checking queued prompts for edits after an outage |
//! | `turn` | One run, from its start to its outcome |
//! | `process` | Starting and stopping the agent, and handling its exit |
//! | `background` | Postponing idle sleep for a process that a turn left running |
//! | `approvals` | Approvals that wait for a user |
//! | `approval_rules` | The rules that answer a permission request without a user |
//! | `approval_answers` | Who may give which answer, and which approval it was meant for |
//! | `control_message` | Showing a turn's approvals in its control message |
//! | `approval_view` | The message of an approval |
//! | `forms` | The agent's forms, one field at a time |
//! | `hosts` | Approvals for network access, and the rules of the agent's proxy |
//! | `permissions` | The default `permissions`, and the conditions of `auto` |
//! | `options` | The model, the mode and the other options |
//! | `initial_model` | Checking the model that a spawn asked for |
//! | `authorization` | Who may loosen an option, and which of the agent's own changes persist |
//! | `sanitize` | Redaction and escaping of all text that comes from the agent |
//! | `cost` | The total cost, across contexts and processes |
//! | `spending` | Charges to the ledger, and budgets |
//! | `title` | The title, and renaming the thread |
//! | `timers` | Timeouts when the wall clock is set |
//! | `expiry` | Automatic closing |
//! | `jobs` | Background jobs: worktrees, snapshots and undo |
//! | `project_jobs` | Creating and setting up a worktree, and running the project's check |
//! | `agent_tools` | The MCP tools: sending files and spawning child sessions |
//! | `delegation` | The commands and jobs of reviews and races, and their child sessions |
//! | `delegation_state` | Their stored state, and their requests to the gateway |
//! | `review` | A review, in the session whose changes it reads |
//! | `race` | A race, in the session that started it |
//! | `assignment` | A reviewer's or a contender's turn, check and report |
//! | `pull_request` | Pushing the branch, and opening, watching and merging its pull request |
//! | `handoff` | Giving the conversation to an agent that lacks it |
//! | `agent_switch` | Replacing the agent, and going back to the previous one if that fails |
//! | `rewind` | Taking the files and the conversation back to a turn, and undoing that |
//! | `fork` | Starting with another session's conversation and files |
//! | `stored_handoff` | The stored forms of those four |
//! | `resume` | Resuming an agent-side session |
//! | `imported` | Import from another bridge |
//! | `restored` | Recovery after a restore from a backup |
//! | `salvage` | Closing a session whose stored state cannot be decoded |
//! | `home_offline` | Waiting for an offline home node |
//! | `output` | Keeping notices and late text within the turn's message budget |
//! | `side_output` | The agent's notices, subagents' text and embedded files |
//! | `notice_history` | Which of the agent's notices users have seen |
//! | `renderer` | Rendering a turn as messages |
//!
//! [`Effects`]: crate::effects::Effects

mod agent_switch;
mod agent_tools;
mod approval_answers;
mod approval_rules;
mod approval_view;
mod approvals;
mod assignment;
mod authorization;
mod background;
mod context;
mod control_message;
mod cost;
mod decide;
mod delegation;
mod delegation_state;
mod deletion;
mod expiry;
mod fallback;
mod fork;
mod forms;
mod handoff;
mod hold;
mod hold_offer;
mod home_offline;
mod hosts;
mod imported;
mod initial_model;
mod jobs;
mod lifecycle;
mod notice_history;
mod options;
mod output;
mod participants;
mod permissions;
mod process;
mod project_jobs;
mod pull_request;
mod queue;
mod queue_edit;
mod race;
mod refetch;
mod renderer;
mod reopen;
mod restored;
mod resume;
mod review;
mod rewind;
mod salvage;
mod sanitize;
mod side_output;
mod spending;
mod state;
mod stored;
mod stored_handoff;
#[cfg(test)]
mod tests;
mod thread;
mod timers;
mod title;
mod turn;

pub use agent_tools::no_active_turn_error;
pub use context::Context;
pub use decide::Input;
pub use delegation_state::{ChildPlan, DelegationRequest, DelegationResult, InitialDelegation, ReportPlan};
pub use jobs::{JobRequest, JobResult};
pub use lifecycle::{BindTarget, SpawnParams};
pub use participants::CHILD_REPORT_SCOPE;
pub use project_jobs::{ProjectJob, ProjectJobResult};
pub use queue::{MAX_PROMPT_BYTES, check_prompt_allowed, check_prompt_size};
pub use race::check_race;
pub use refetch::{RefetchRequest, RefetchResult};
pub use salvage::Salvage;
pub use state::{Session, SessionData, SessionSpec};
