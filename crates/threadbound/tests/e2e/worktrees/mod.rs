//! Worktrees, diffs and undo.

mod changes;
mod lifecycle;
mod race;
mod review;
mod setup;
