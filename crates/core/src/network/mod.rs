//! Which hosts an agent may reach under `network = "allowlist"`.

mod address;
mod grant;
mod host;
mod pattern;
mod policy;

pub use grant::{HostGrant, MAX_GRANTS_PER_PROJECT};
pub use host::{Endpoint, Host};
pub use pattern::HostPattern;
pub use policy::{Decision, HostRules, ProxyPolicy, Refusal};
