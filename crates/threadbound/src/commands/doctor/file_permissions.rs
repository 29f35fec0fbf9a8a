//! Finds sensitive files that all users can access. Group access is allowed: services are often set up that way.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use threadbound_gateway::core::config::{Config, Secret};
use threadbound_gateway::core::text;
use threadbound_gateway::core::view::Diagnostic;
use threadbound_gateway::runtime::Catalog;

use crate::config::Settings;

const OTHERS_WRITE: u32 = 0o002;
const OTHERS_ALL: u32 = 0o007;

/// Must run before the secrets are resolved from files and the environment.
pub(super) fn check_permissions(Settings { config, store_path, file }: &mut Settings, fix: bool) -> Vec<Diagnostic> {
    let (forbidden_bits, reason) = match contains_secrets(config) {
        true => (OTHERS_ALL, "contains a secret"),
        false => (OTHERS_WRITE, "defines the commands that the gateway runs"),
    };
    let mut diagnostics = Vec::from_iter(file.as_ref().and_then(|file| check_file(file, forbidden_bits, reason, fix)));
    diagnostics.extend(
        config.list_secret_files().iter().filter_map(|file| check_file(file, OTHERS_ALL, "contains a secret", fix)),
    );
    diagnostics.extend(check_file(store_path, OTHERS_ALL, "contains every conversation", fix));
    diagnostics
}

fn contains_secrets(config: &Config) -> bool {
    let redacted = serde_json::json!(Secret::new("")).to_string();
    let agent_secrets = Catalog::new(config.acp.clone(), Default::default(), Vec::new(), None).collect_secrets();
    serde_json::json!(config).to_string().contains(&redacted) || !agent_secrets.is_empty()
}

fn check_file(file: &Path, forbidden_bits: u32, reason: &str, fix: bool) -> Option<Diagnostic> {
    let mode = fs::metadata(file).ok().filter(fs::Metadata::is_file)?.permissions().mode();
    if mode & forbidden_bits == 0 {
        return None;
    }
    let name = text::format_inline_code(&file.to_string_lossy());
    let text = format!("{name} {reason}, and is accessible to all users of this machine.");
    Some(match fix.then(|| fs::set_permissions(file, Permissions::from_mode(mode & !OTHERS_ALL))) {
        Some(Ok(())) => Diagnostic::ok("privacy", format!("Removed other users' permissions from {name}.")),
        Some(Err(error)) => Diagnostic::warning(
            "privacy",
            text,
            format!("Cannot change its mode: {error}. Run `chmod o-rwx` on it as its owner."),
        ),
        None => Diagnostic::warning("privacy", text, "Run `chmod o-rwx` on it, or `threadbound doctor --fix`."),
    })
}
