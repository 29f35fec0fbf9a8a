//! Worktrees, snapshots and undo, against real git in temporary directories.

mod fixture;
mod history;
mod migration;
mod programs;
mod property;
mod setup;
mod snapshots;
mod undo;
mod worktrees;
