//! The keeper lets a turn outlive the gateway. It is a small detached process, one per live session, that owns the
//! agent's pipes, spools its output and terminates its whole process tree. It does not parse ACP.
//!
//! `client` runs in the gateway and `server` in the keeper. Both use the other modules.

mod client;
mod server;

mod connection;
mod fork_request;
mod keeper_dir;
mod rlimit_marker;
mod spool;
mod tree;
mod wire;

pub(crate) use client::background::{BackgroundProcess, MCP_SERVER_MARKER, ScanRules, find_background_processes};
pub use client::command::{SHELL, build_shell_arguments, discard_commands, run_command};
pub use client::launcher::ProcessLauncher;
pub(crate) use client::shutdown::format_session_name;
pub use client::shutdown::{has_agents, stop_agents};
pub use connection::{
    ExitInfo, ExitReason, FrameDeduplicator, Incarnation, KeeperConnection, KeeperEvent, KeeperLauncher, KeeperRequest,
    Launch,
};
pub use server::run_if_asked;
pub use tree::{classify_connections, is_agent_process};
