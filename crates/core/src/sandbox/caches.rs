//! Points package managers at a cache that only one project's sessions share, so that none can poison the user's own.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::builder::PolicyBuilder;
use super::policy::Access;

/// Each variable, and its directory in the cache.
const CACHE_VARIABLES: [(&str, &str); 17] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("npm_config_cache", "npm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("YARN_GLOBAL_FOLDER", "yarn-berry"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("DENO_DIR", "deno"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("CARGO_HOME", "cargo"),
    ("GOPATH", "go"),
    ("GOCACHE", "go-build"),
    ("GRADLE_USER_HOME", "gradle"),
    ("DOTNET_CLI_HOME", "dotnet"),
    ("NUGET_PACKAGES", "nuget"),
    ("BUNDLE_USER_HOME", "bundler"),
    ("GEM_SPEC_CACHE", "gem"),
    ("COMPOSER_HOME", "composer"),
];

const CARGO_CONFIG: &str = "$CARGO_HOME/config.toml|~/.cargo/config.toml";
/// They name the user's mirrors. Each is readable unless it contains a credential.
const PACKAGE_MANAGER_SETTINGS: [&str; 8] = [
    CARGO_CONFIG,
    "~/.npmrc",
    "~/.yarnrc.yml",
    "~/.pip/pip.conf",
    "~/.m2/settings.xml",
    "$XDG_CONFIG_HOME/pip/pip.conf|~/.config/pip/pip.conf",
    "$XDG_CONFIG_HOME/uv/uv.toml|~/.config/uv/uv.toml",
    "$XDG_CONFIG_HOME/go/env|~/.config/go/env",
];
const CREDENTIAL_WORDS: [&str; 6] = ["auth", "token", "pass", "secret", "key", "credential"];
const MAX_SETTINGS_BYTES: usize = 64 << 10;

/// `project` identifies the project. Returns its cache directory.
pub(super) fn grant_caches(builder: &mut PolicyBuilder, caches_directory: &Path, project: &Path) -> Option<PathBuf> {
    let digest = hex::encode(&Sha256::digest(project.as_os_str().as_encoded_bytes())[..8]);
    let cache = builder.grant_directory(&caches_directory.join(digest), Access::Write)?;
    for (variable, name) in CACHE_VARIABLES {
        let current = builder.host.env.get(variable).and_then(|path| builder.canonicalize(Path::new(path)));
        if current.is_none_or(|path| builder.policy.get_access(&path) != Access::Write) {
            builder.policy.env.insert(variable.into(), cache.join(name).display().to_string());
        }
    }
    // Maven splits this variable at spaces.
    if !builder.host.env.contains_key("MAVEN_OPTS") && !cache.to_string_lossy().contains(' ') {
        builder.policy.env.insert("MAVEN_OPTS".into(), format!("-Dmaven.repo.local={}/maven", cache.display()));
    }
    // Cargo reads its settings from `CARGO_HOME`, which has moved.
    let cargo_config = read_public_settings(builder, CARGO_CONFIG).map(|(_, text)| text).unwrap_or_default();
    builder.policy.cache_files.insert(cache.join("cargo/config.toml"), cargo_config);
    Some(cache)
}

pub(super) fn grant_package_manager_settings(builder: &mut PolicyBuilder) {
    for template in PACKAGE_MANAGER_SETTINGS {
        read_public_settings(builder, template).and_then(|(path, _)| builder.grant_inferred(&path));
    }
}

/// Returns a settings file and its text, if it has no credential or the agent may read it anyway.
fn read_public_settings(builder: &PolicyBuilder, template: &str) -> Option<(PathBuf, String)> {
    let path = builder.host.expand_path(template)?;
    let file = builder.resolve(&path)?.path;
    let text = builder.host.file_system.read_text(&file, MAX_SETTINGS_BYTES)?;
    let has_credential = |line: &str| {
        let has_user_info = line.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
        has_user_info || CREDENTIAL_WORDS.iter().any(|word| line.contains(word))
    };
    let is_public =
        !text.to_lowercase().lines().any(has_credential) || builder.policy.get_access(&file) >= Access::Read;
    (is_public && text.len() < MAX_SETTINGS_BYTES).then_some((path, text))
}
