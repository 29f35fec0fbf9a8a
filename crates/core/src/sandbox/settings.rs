//! Merges `acp.sandbox` with the tables of a project and an agent.

use crate::config::{Acp, Sandbox};
use crate::id::AgentId;

/// Lists are concatenated. If the project and the agent disagree on `enabled` or `network`, the stricter value applies.
pub fn resolve_settings(acp: &Acp, agent: &AgentId, project: Option<&str>) -> Sandbox {
    let project = project.and_then(|name| acp.projects.get(name)).map(|project| &project.sandbox);
    let overrides = || project.into_iter().chain(acp.agents.get(agent).map(|agent| &agent.sandbox));
    let mut settings = acp.sandbox.clone();
    settings.enabled = overrides().filter_map(|table| table.enabled).max().unwrap_or(settings.enabled);
    settings.network = overrides().filter_map(|table| table.network).max().unwrap_or(settings.network);
    for table in overrides() {
        settings.read_paths.extend_from_slice(&table.read_paths);
        settings.write_paths.extend_from_slice(&table.write_paths);
        settings.allowed_hosts.extend_from_slice(&table.allowed_hosts);
    }
    settings
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use serde_json::json;

    use super::*;
    use crate::config::NetworkMode;

    #[test]
    fn lists_are_concatenated_and_the_stricter_override_applies() {
        let acp: Acp = serde_json::from_value(json!({
            "sandbox": { "readPaths": ["/a"] },
            "projects": { "shop": { "sandbox": { "enabled": true, "network": "allowlist", "readPaths": ["/b"] } } },
            "agents": { "free": { "sandbox": { "enabled": false, "network": "open", "readPaths": ["/c"] } } },
        }))
        .unwrap();
        assert_eq!(resolve_settings(&acp, &"other".into(), None), acp.sandbox);
        assert!(!resolve_settings(&acp, &"free".into(), None).enabled);

        let merged = resolve_settings(&acp, &"free".into(), Some("shop"));
        assert_eq!((merged.enabled, merged.network), (true, NetworkMode::Allowlist));
        assert_eq!(merged.read_paths, ["/a", "/b", "/c"].map(PathBuf::from));
    }
}
