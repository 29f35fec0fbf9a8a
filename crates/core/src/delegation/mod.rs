//! Work that a user delegates from a session to other agents: a review of its changes, or a race on one prompt.
//!
//! Each of those agents runs in a child session that has no thread. The parent session holds the results.

mod command;
mod message;
mod prompt;
mod render;
mod state;

pub use command::{DelegationCommand, MAX_CONTENDERS, check_contender_count};
pub use message::{DelegationMessage, Dismissal, Report, ReportContent};
pub(crate) use prompt::{CONTINUE_REVIEW_PROMPT, format_apply_prompt, format_review_prompt, has_findings};
pub use prompt::{MAX_FINDINGS_BYTES, append_reviewed_diff, no_changes_error};
pub use render::format_race_table;
pub use state::{Contender, ContenderResult, ContenderStatus, Race, RaceState, Review, ReviewState, Role, RoleKind};
