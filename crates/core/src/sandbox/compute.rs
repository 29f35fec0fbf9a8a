//! Computes a session's policy: grants first, then what stays hidden or read-only in spite of them.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::builder::{PolicyBuilder, format_path};
use super::file_system::Entry;
use super::mechanism::Mechanism;
use super::policy::{Access, Policy};
use super::request::{AgentFiles, GatewayPaths, Host, PolicyRequest, StateDirectory};
use super::{caches, git, toolchains};
use crate::error::{Code, UserError};

const SYSTEM_PATHS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc /etc/resolv.conf /opt /sys /snap /nix/store /gnu/store \
    /run/current-system /var/lib/ca-certificates /home/linuxbrew/.linuxbrew /System/Library /System/Cryptexes \
    /System/Volumes/Preboot /Library /Applications /private/var/db/timezone /private/var/select";
/// File modes hide these from every user but root.
const ROOT_SECRETS: &str = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private";
/// A grant of an ancestor does not expose these.
const HIDDEN_PATHS: &str = "/run /var/run $XDG_RUNTIME_DIR /etc/threadbound $XDG_CONFIG_HOME/threadbound \
    ~/.config/threadbound $XDG_STATE_HOME/threadbound ~/.local/state/threadbound ~/.ssh ~/.gnupg ~/.aws ~/.kube \
    ~/.docker ~/.netrc ~/.git-credentials ~/.config/gh ~/.config/gcloud";
/// A grant of an ancestor does not make these writable.
const STARTUP_FILES: &str = "~/.bashrc ~/.bash_profile ~/.profile ~/.zshrc ~/.zshenv ~/.zprofile ~/.gitconfig \
    ~/.config/git ~/.config/fish ~/.config/systemd ~/.config/autostart ~/Library/LaunchAgents";
/// A project's files from which agents load hooks and MCP servers.
const PROJECT_SETTINGS: &str = ".claude/settings.json .claude/settings.local.json .claude/hooks .mcp.json .codex \
    .gemini/settings.json .qwen/settings.json .cursor/mcp.json .cursor/hooks.json .opencode opencode.json .acpxrc.json";
/// Many programs fail if they cannot write here. The rest of the home directory is read-only, so that a write to it
/// fails instead of being lost.
const PRIVATE_DIRECTORIES: &str = "/tmp /var/tmp ~/.cache ~/.config ~/.local";

pub fn compute_policy(request: &PolicyRequest, host: &Host) -> Result<Policy, UserError> {
    let (mut builder, gateway) = (PolicyBuilder::new(host), &request.gateway);
    let agent_files = add_acpx_files(request, host);
    let worktrees_directory = builder.resolve_trusted(&gateway.worktrees_directory).unwrap_or_default();
    for path in gateway.private_paths.iter().chain(&gateway.workspace_roots).chain([&gateway.caches_directory]) {
        builder.resolve_trusted(path);
    }
    for path in SYSTEM_PATHS.split_whitespace() {
        builder.grant(Path::new(path), Access::Read);
    }
    let roots: Vec<PathBuf> = gateway.workspace_roots.iter().filter_map(|root| builder.canonicalize(root)).collect();
    mark_untrusted_directories(&mut builder, request, &agent_files, &roots);
    builder.cwd = resolve_configured_path(&builder, &request.cwd, "The session's directory")?;
    hide_user_directories(&mut builder, request, &roots);

    builder.grant(&request.cwd, Access::Write);
    for path in &request.settings.write_paths {
        let resolved = resolve_configured_path(&builder, path, "The `writePaths` entry")?;
        builder.configured_write_paths.push(resolved);
        builder.grant(path, Access::Write);
    }
    let checkout = git::find_checkout(&builder, &worktrees_directory);
    checkout.as_ref().inspect(|checkout| git::grant_checkout(&mut builder, checkout, &worktrees_directory));
    if request.is_read_only {
        revoke_repository_writes(&mut builder, checkout.as_ref());
    }
    grant_agent_files(&mut builder, &agent_files);
    for path in &request.settings.read_paths {
        resolve_configured_path(&builder, path, "The `readPaths` entry")?;
        builder.grant(path, Access::Read);
    }
    toolchains::grant_toolchains(&mut builder);
    request.programs.iter().for_each(|program| toolchains::grant_program(&mut builder, program));
    caches::grant_package_manager_settings(&mut builder);

    let root_secrets = ROOT_SECRETS.split_whitespace().filter(|_| host.is_root);
    let hidden_paths = HIDDEN_PATHS.split_whitespace().chain(root_secrets).filter_map(|path| host.expand_path(path));
    hidden_paths.chain([worktrees_directory]).for_each(|path| builder.hide(&path));
    for path in &gateway.private_paths {
        // For a symlink, both the file and the link's own directory matter.
        let location = path.parent().zip(path.file_name());
        let location = location.and_then(|(parent, name)| Some(builder.canonicalize(parent)?.join(name)));
        builder.canonicalize(path).into_iter().chain(location).try_for_each(|path| builder.hide_permanently(&path))?;
    }

    let project = checkout.as_ref().map_or(&builder.cwd, |checkout| &checkout.common_directory).clone();
    grant_gateway_files(&mut builder, gateway, &project);
    let directories = [builder.cwd.clone()].into_iter().chain(checkout.map(|checkout| checkout.root));
    let settings = directories.flat_map(|root| PROJECT_SETTINGS.split_whitespace().map(move |name| root.join(name)));
    let startup_files = STARTUP_FILES.split_whitespace().filter_map(|template| host.expand_path(template));
    settings.chain(startup_files).for_each(|path| builder.protect_or_audit(&path));
    grant_temporary_directories(&mut builder);
    builder.policy.env.insert("THREADBOUND_SANDBOX".into(), host.mechanism.to_string().to_lowercase());
    builder.finish()
}

/// Also revokes a write to a directory above the repository, from which Landlock could not except it.
fn revoke_repository_writes(builder: &mut PolicyBuilder, checkout: Option<&git::Checkout>) {
    let repository = checkout.into_iter().flat_map(|checkout| [&checkout.root, &checkout.common_directory]);
    let directories: Vec<&PathBuf> = repository.chain([&builder.cwd]).collect();
    for (path, access) in &mut builder.policy.rules {
        if directories.iter().any(|directory| path.starts_with(directory) || directory.starts_with(path)) {
            *access = Access::Read.min(*access);
        }
    }
    // Another session may commit meanwhile.
    builder.policy.audited_repository = None;
}

fn add_acpx_files(request: &PolicyRequest, host: &Host) -> AgentFiles {
    let mut files = request.agent_files.clone();
    if request.uses_acpx {
        // A queue's lock file holds a pid, which means nothing in another PID namespace.
        let (autoloaded, private) = (vec!["config.json".into()], vec!["queues".into()]);
        files.state.push(StateDirectory { path: "~/.acpx".into(), autoloaded, private, read_only: Vec::new() });
        if let Some(home) = host.env.get("HOME").filter(|_| host.mechanism != Mechanism::Bubblewrap) {
            // acpx creates its sockets here, regardless of `TMPDIR`.
            let path = format!("/tmp/acpx-{}", hex::encode(&Sha256::digest(home)[..5]));
            files.state.push(StateDirectory { path, ..StateDirectory::default() });
        }
    }
    files
}

fn mark_untrusted_directories(
    builder: &mut PolicyBuilder,
    request: &PolicyRequest,
    files: &AgentFiles,
    roots: &[PathBuf],
) {
    let state = files.state.iter().filter_map(|directory| builder.host.expand_path(&directory.path));
    let session = [request.cwd.clone(), request.gateway.worktrees_directory.clone()];
    let paths = state.chain(session).chain(request.settings.write_paths.clone()).chain(roots.iter().cloned());
    // Symlinks directly in the home directory are the user's own, as with a dotfile manager.
    builder.untrusted_directories =
        paths.filter_map(|path| builder.canonicalize(&path)).filter(|path| !builder.contains_home(path)).collect();
}

/// A system directory may contain the home directory or a workspace root, as with `/opt/projects`.
fn hide_user_directories(builder: &mut PolicyBuilder, request: &PolicyRequest, roots: &[PathBuf]) {
    let configured = request.settings.read_paths.iter().chain(&request.settings.write_paths).chain([&request.cwd]);
    let configured: Vec<PathBuf> = configured.filter_map(|path| builder.canonicalize(path)).collect();
    for directory in builder.home.clone().iter().chain(roots) {
        if !configured.iter().any(|path| directory.starts_with(path)) {
            builder.hide(directory);
        }
    }
}

fn resolve_configured_path(builder: &PolicyBuilder, path: &Path, subject: &str) -> Result<PathBuf, UserError> {
    builder.resolve(path).map(|resolved| resolved.path).ok_or_else(|| {
        let cause = format!("{subject} {} leads through a symlink that an agent can change.", format_path(path));
        UserError::new(Code::PolicyRejected, cause, "Check where the symlink leads, and use that path instead.")
    })
}

fn grant_agent_files(builder: &mut PolicyBuilder, files: &AgentFiles) {
    let host = builder.host;
    let expand = |templates: &[String]| templates.iter().filter_map(|path| host.expand_path(path)).collect::<Vec<_>>();
    files.state.iter().for_each(|directory| drop(grant_state_directory(builder, directory)));
    expand(&files.write_paths).iter().for_each(|path| drop(builder.grant(path, Access::Write)));
    for path in expand(&files.config_directories) {
        let Some(directory) = builder.grant_directory(&path, Access::Read) else { continue };
        builder.protect(&directory);
        for (name, text) in &files.config_files {
            if !builder.exists(&directory.join(name)) {
                builder.policy.placeholders.insert(directory.join(name), Some(text.clone()));
            }
        }
    }
    for path in expand(&files.read_paths) {
        builder.grant(&path, Access::Read);
        builder.protect(&path);
    }
}

fn grant_state_directory(builder: &mut PolicyBuilder, state: &StateDirectory) -> Option<PathBuf> {
    let directory = builder.grant_directory(&builder.host.expand_path(&state.path)?, Access::Write)?;
    for name in &state.autoloaded {
        let text = (!name.ends_with('/')).then_some(if name.ends_with(".json") { "{}\n" } else { "" });
        builder.protect_or_reserve(&directory.join(name.trim_end_matches('/')), text);
        // An agent fills some of these directories itself.
        if text.is_some() {
            builder.protect_or_audit(&directory.join(name));
        }
    }
    for (name, entry) in builder.host.file_system.list_directory(&directory) {
        let matches_name = |pattern: &String| match pattern.strip_prefix('*') {
            Some(suffix) => name.ends_with(suffix),
            None => pattern.trim_end_matches('/') == name,
        };
        if !state.autoloaded.iter().chain(&state.read_only).any(matches_name) {
            continue;
        }
        let path = directory.join(&name);
        builder.protect(&path);
        // A dotfile manager links a setting to a file of the same name. No other target is trusted.
        let target = builder.canonicalize(&path).filter(|target| target.ends_with(&name));
        if let Some(target) = target.filter(|_| matches!(entry, Entry::Link(_))) {
            builder.grant_inferred(&target);
        }
    }
    for path in state.private.iter().map(|name| directory.join(name)) {
        let is_directory = matches!(builder.host.file_system.inspect(&path), None | Some(Entry::Directory));
        if is_directory && builder.host.mechanism == Mechanism::Bubblewrap {
            builder.policy.rules.insert(path, Access::Private);
        }
    }
    Some(directory)
}

/// These are inside the state directory, or may be, so they are granted after it is hidden.
fn grant_gateway_files(builder: &mut PolicyBuilder, gateway: &GatewayPaths, project: &Path) {
    let executable = builder.host.executable;
    builder.resolve_trusted(executable).and_then(|path| builder.grant(&path, Access::Read));
    builder.protect(executable);
    // A new gateway creates a new socket, so the rule is on its directory.
    gateway.tools_socket.parent().and_then(|directory| builder.grant_directory(directory, Access::Connect));
    if let Some(directory) = builder.grant_directory(&gateway.attachments_directory, Access::Read) {
        builder.policy.rules.extend(directory.parent().map(|parent| (parent.into(), Access::Hidden)));
    }
    if let Some(cache) = caches::grant_caches(builder, &gateway.caches_directory, project) {
        git::grant_identity(builder, &cache);
    }
}

fn grant_temporary_directories(builder: &mut PolicyBuilder) {
    let host = builder.host;
    let directory = host.temporary_directory.and_then(|directory| builder.resolve_trusted(directory));
    let directory = directory.and_then(|directory| builder.grant(&directory, Access::Write)).unwrap_or("/tmp".into());
    // Claude Code ignores `TMPDIR`.
    for variable in ["TMPDIR", "CLAUDE_CODE_TMPDIR"] {
        builder.policy.env.insert(variable.into(), directory.display().to_string());
    }
    if host.mechanism != Mechanism::Bubblewrap {
        return;
    }
    for path in PRIVATE_DIRECTORIES.split_whitespace().filter_map(|template| host.expand_path(template)) {
        let Some(path) = builder.canonicalize(&path) else { continue };
        let is_shared = path == Path::new("/tmp") && !builder.policy.rules.contains_key(&path);
        if builder.policy.get_access(&path) == Access::Hidden || is_shared {
            builder.policy.rules.insert(path, Access::Private);
        }
    }
    // The home directory may be inside `/tmp`.
    if let Some(home) = builder.home.clone().filter(|home| builder.policy.get_access(home) == Access::Private) {
        builder.policy.rules.entry(home).or_insert(Access::Hidden);
    }
}
