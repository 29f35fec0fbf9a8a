//! Checks a valid config for disabled features and missing directories.

use std::path::Path;

use threadbound_core::access::policy::{self, Operation};
use threadbound_core::access::roots::CallerKind;
use threadbound_core::text;
use threadbound_core::view::{Diagnostic, Severity};

use super::context::{CheckContext, build_diagnostic};

pub(super) fn check_config(context: &CheckContext) -> Vec<Diagnostic> {
    let acp = &context.settings.acp;
    let dispatch_disabled = policy::check_enabled(acp, Operation::Dispatch)
        .err()
        .map(|error| build_diagnostic(Severity::Warning, "config", error));
    let mut diagnostics = Vec::from_iter(dispatch_disabled);
    diagnostics
        .extend(acp.workspace_roots.iter().filter_map(|root| check_directory_exists("acp.workspaceRoots", root)));
    for (name, project) in &acp.projects {
        if project.url.is_none() {
            diagnostics.extend(check_directory_exists(&format!("acp.projects.{name}.cwd"), &project.cwd));
        }
        let agent_error =
            project.agent.as_ref().and_then(|id| context.settings.catalog.resolve(Some(id.as_str())).err());
        diagnostics
            .extend(agent_error.map(|error| build_diagnostic(Severity::Error, &format!("project {name}"), error)));
    }
    let missing_default = acp.default_cwd.as_ref().and_then(|cwd| check_directory_exists("acp.defaultCwd", cwd));
    diagnostics.push(missing_default.unwrap_or_else(|| check_default_directory(context)));
    diagnostics
}

fn check_directory_exists(key: &str, directory: &Path) -> Option<Diagnostic> {
    let text =
        format!("`{key}` names {}, which is not a directory.", text::format_inline_code(&directory.to_string_lossy()));
    (!directory.is_dir()).then(|| Diagnostic::error("workspace", text, "Create the directory, or correct the key."))
}

fn check_default_directory(context: &CheckContext) -> Diagnostic {
    let acp = &context.settings.acp;
    // Its directory does not exist before its first session.
    let is_clone = acp.workspace_roots.is_empty()
        && acp.default_cwd.is_none()
        && acp.projects.values().next().is_some_and(|project| project.url.is_some());
    if is_clone {
        return Diagnostic::ok("workspace", "Sessions start in a worktree of a project's `url`.");
    }
    let caller_kind = if context.settings.accounts.is_empty() { CallerKind::Operator } else { CallerKind::Platform };
    match context.settings.workspace.resolve(None, None, caller_kind) {
        Ok(directory) => {
            Diagnostic::ok("workspace", format!("Sessions start in {}.", text::format_inline_code(&directory)))
        }
        Err(_) if context.has_unknown_root() => Diagnostic::warning(
            "workspace",
            "This directory is or contains the home directory, so a gateway started here would refuse chat sessions.",
            "Set `acp.workspaceRoots`, or start the gateway in a project's directory.",
        ),
        Err(error) => build_diagnostic(Severity::Error, "workspace", error),
    }
}

impl CheckContext<'_> {
    /// Returns `true` if the only workspace root will be the gateway's startup directory, which is not known yet.
    pub(super) fn has_unknown_root(&self) -> bool {
        let acp = &self.settings.acp;
        self.healths.is_none() && acp.workspace_roots.is_empty() && acp.default_cwd.is_none()
    }
}
