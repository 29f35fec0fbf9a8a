//! End-to-end tests of the real binary and its demo agent, each in its own home directory. They count processes in
//! `/proc`.
#![cfg(target_os = "linux")]

mod bad_input;
mod edge_cases;
mod exit_status;
mod one_shot;
mod piped_chat;
mod restarts;
mod scripts;
mod serve;
mod shared_sessions;
mod terminal_chat;
mod worktree_chat;
