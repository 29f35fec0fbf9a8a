//! Runs agents: the [`Runtime`] trait and its registry, the catalog of agents, two backends and their keeper.

pub mod keeper;
pub mod os;
pub mod sandbox;
pub mod util;

mod acp;
mod acpx_driver;
mod backend;
mod backends;
mod catalog;
mod egress;
mod login;

pub use backend::{Runtime, RuntimeSession};
pub use backends::acpx::{Acpx, build_acp_view};
pub use backends::native::Native;
pub use backends::registry::Registry;
pub use catalog::{AcpxSpec, AgentSpec, Catalog, SandboxTarget};
pub use login::Login;
