//! Decides what an agent's processes may access. `threadbound_runtime::sandbox` enforces the result.

mod builder;
mod caches;
mod compute;
mod file_system;
mod git;
mod mechanism;
mod policy;
mod request;
mod settings;
#[cfg(test)]
mod tests;
mod toolchains;

pub use self::compute::compute_policy;
pub use self::file_system::{Entry, FileSystem};
pub use self::mechanism::{Enforcement, Mechanism};
pub use self::policy::{Access, Policy};
pub use self::request::{AgentFiles, GatewayPaths, Host, PolicyRequest, StateDirectory};
pub use self::settings::resolve_settings;
