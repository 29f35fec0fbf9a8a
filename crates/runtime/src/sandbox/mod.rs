//! Enforces a [`threadbound_core::sandbox::Policy`] on an agent and all its descendants.
//!
//! The keeper computes the policy, and starts this program's init stage, inside bubblewrap or Seatbelt if it uses one.
//! That stage applies the remaining restrictions and executes the agent. The keeper stays outside.

mod audit;
mod bubblewrap;
mod command;
mod host;
mod init;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod kernel;
mod probe;
mod seatbelt;
mod spec;
mod tools_relay;

pub(crate) use self::audit::Baseline;
pub(crate) use self::command::{build_command, remove_temporary_directory};
pub use self::host::preview_policy;
pub(crate) use self::init::run_if_asked;
pub use self::probe::detect_support;
pub(crate) use self::seatbelt::format_marker;
pub use self::spec::{SandboxSpec, Support};
pub use self::tools_relay::find_tools_relay;
