//! The operating system facilities that can enforce a policy.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::NetworkMode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = SandboxMechanism)]
pub enum Mechanism {
    Bubblewrap,
    /// It has no deny rules, so a path inside a writable directory cannot be made read-only.
    Landlock,
    Seatbelt,
}

impl fmt::Display for Mechanism {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Landlock => "Landlock",
            Self::Seatbelt => "Seatbelt",
        })
    }
}

/// The sandbox that an agent was started in. A later reload does not affect it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = SandboxEnforcement)]
pub struct Enforcement {
    pub mechanism: Mechanism,
    pub network: NetworkMode,
    /// The project whose `sandbox` table applies.
    pub project: Option<String>,
}

impl fmt::Display for Enforcement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let network = match self.network {
            NetworkMode::Open => "open network",
            NetworkMode::Allowlist => "network allowlist",
        };
        write!(formatter, "{}, {network}", self.mechanism)
    }
}
