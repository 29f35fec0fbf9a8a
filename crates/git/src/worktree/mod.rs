//! Gives a session a directory and a branch of its own, in which its project can run.

mod base;
mod checkout;
mod cleanup;
mod commits;
mod copy;
mod create;
mod directory;
mod discard;
mod plan;
mod record;
mod setup;
mod submodules;
mod survey;
mod uncommitted;

pub(super) use self::cleanup::{clean_up_worktree, prune_worktree};
pub use self::create::CreateOptions;
pub(super) use self::create::create_worktree;
pub(super) use self::discard::{discard_result, record_result};
pub use self::plan::PlanOptions;
pub(super) use self::plan::plan_worktree;
pub(super) use self::record::{list_copied_paths, read_warm_worktree};
pub use self::setup::SetupPlan;
pub(super) use self::setup::{finish_filters, finish_setup, plan_setup};
pub(super) use self::survey::{describe_orphan, inspect_contents, list_worktree_directories};
