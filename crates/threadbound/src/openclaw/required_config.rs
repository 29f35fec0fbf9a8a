//! The config under which the imported sessions would run. It holds no secret.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use threadbound_gateway::core::id::{AccountId, AgentId};
use threadbound_gateway::core::session::SessionSpec;
use threadbound_gateway::runtime::Acpx;

use super::binding::ImportedBinding;
use super::keys::PLATFORM;

#[derive(Default)]
pub(crate) struct RequiredConfig {
    uses_acpx: bool,
    agents: BTreeSet<AgentId>,
    directories: BTreeSet<String>,
    /// The users who bound a thread.
    users: BTreeMap<AccountId, BTreeSet<String>>,
}

impl RequiredConfig {
    pub(super) fn add_session(&mut self, spec: &SessionSpec, imported_bindings: &[ImportedBinding]) {
        self.uses_acpx |= spec.backend.as_str() == Acpx::ID;
        self.agents.insert(spec.agent.clone());
        self.directories.insert(spec.cwd.clone());
        for imported_binding in imported_bindings {
            self.users
                .entry(imported_binding.conversation_ref.account.clone())
                .or_default()
                .extend(imported_binding.bound_by.clone());
        }
    }

    /// Returns `None` if there is no session.
    pub(super) fn to_toml(&self) -> Option<String> {
        self.agents.first()?;
        let mut config = json!({ "acp": { "allowedAgents": self.agents, "workspaceRoots": self.directories } });
        if self.uses_acpx {
            config["acp"]["backend"] = Acpx::ID.into();
        }
        for (account, users) in &self.users {
            let platform = &mut config["channels"][PLATFORM];
            let table = match account.name() {
                Some(name) => &mut platform["accounts"][name],
                None => platform,
            };
            table["allowFrom"] = json!(users);
        }
        Some(toml::to_string(&config).expect("the config has only strings, arrays and tables"))
    }
}
