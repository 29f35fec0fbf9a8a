//! What a gateway tells a keeper about its agent's sandbox.

use serde::{Deserialize, Serialize};
use threadbound_core::network::ProxyPolicy;
use threadbound_core::sandbox::{Enforcement, Mechanism, PolicyRequest};

/// Earlier versions cannot restrict `truncate`. It is that of Linux 6.2.
pub(super) const MIN_LANDLOCK_ABI: u8 = 3;
/// From this version Landlock restricts connections to Unix sockets by path.
pub(super) const UNIX_SOCKETS_ABI: u8 = 9;

/// What this machine can enforce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Support {
    pub mechanism: Mechanism,
    /// 0 without Landlock. Bubblewrap uses it too, for abstract sockets.
    pub(super) landlock_abi: u8,
}

impl Support {
    /// If Landlock cannot tell D-Bus from the agent's own sockets, the agent may create none.
    pub fn blocks_unix_sockets(self) -> bool {
        self.mechanism == Mechanism::Landlock && self.landlock_abi < UNIX_SOCKETS_ABI
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub support: Support,
    /// The project whose `sandbox` table is merged into `request`.
    pub project: Option<String>,
    pub request: PolicyRequest,
    /// Set with `network = "allowlist"`. Without a proxy, such a sandbox has no network.
    pub proxy_policy: Option<ProxyPolicy>,
}

impl SandboxSpec {
    pub fn to_enforcement(&self) -> Enforcement {
        let (mechanism, network) = (self.support.mechanism, self.request.settings.network);
        Enforcement { mechanism, network, project: self.project.clone() }
    }
}
