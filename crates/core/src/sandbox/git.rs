//! Grants what a commit needs, and protects what git would later run outside the sandbox.
//!
//! An agent may have written a `.git` file, so it is followed only to a git directory that points back at it.

use std::path::{Path, PathBuf};

use super::builder::PolicyBuilder;
use super::file_system::Entry;
use super::policy::Access;

const MAX_FILE_BYTES: usize = 256 << 10;
/// How many directories deep a submodule's git directory is looked for.
const MAX_MODULE_DEPTH: usize = 6;
/// The parts of a repository that a commit in one of its worktrees writes.
const SHARED_DIRECTORIES: [&str; 6] = ["objects", "refs", "logs", "reftable", "lfs", "rr-cache"];
/// The agent gets these keys of the user's global config. Others may hold tokens, or name programs and signing keys
/// that are hidden.
const GLOBAL_KEY_PREFIXES: &str = "user.name user.email author. committer. init.defaultbranch core.autocrlf core.eol \
    core.excludesfile core.attributesfile filter.lfs. merge.conflictstyle pull. rebase. safe.directory";
const GLOBAL_CONFIG_FILES: [&str; 2] = ["~/.gitconfig", "$XDG_CONFIG_HOME/git/config|~/.config/git/config"];
const GLOBAL_RULE_FILES: [&str; 2] =
    ["$XDG_CONFIG_HOME/git/ignore|~/.config/git/ignore", "$XDG_CONFIG_HOME/git/attributes|~/.config/git/attributes"];

pub(super) struct Checkout {
    pub root: PathBuf,
    git_directory: PathBuf,
    /// It differs from `git_directory` for a linked worktree.
    pub common_directory: PathBuf,
}

/// Ignores a repository of the whole home directory, and one that contains the session's own worktree.
pub(super) fn find_checkout(builder: &PolicyBuilder, worktrees_directory: &Path) -> Option<Checkout> {
    let candidates = builder.cwd.ancestors();
    let root = candidates
        .take_while(|directory| !builder.contains_home(directory) && *directory != worktrees_directory)
        .find(|directory| builder.exists(&directory.join(".git")))?;
    let dot_git = root.join(".git");
    let read_path = |file: &Path, prefix: &str| {
        let text = builder.host.file_system.read_text(file, MAX_FILE_BYTES)?;
        Some(builder.resolve(&file.parent()?.join(text.strip_prefix(prefix)?.trim_end()))?.path)
    };
    let (git_directory, common_directory) = if builder.host.file_system.inspect(&dot_git)? == Entry::Directory {
        (dot_git.clone(), dot_git)
    } else {
        let git_directory = read_path(&dot_git, "gitdir: ")?;
        let is_root = |path: &String| builder.canonicalize(&git_directory.join(path)).as_deref() == Some(root);
        if read_config_values(builder, &git_directory, "worktree").iter().any(is_root) {
            (git_directory.clone(), git_directory)
        } else {
            read_path(&git_directory.join("gitdir"), "").filter(|backlink| *backlink == dot_git)?;
            let common_directory = git_directory.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
            (git_directory.clone(), common_directory.to_owned())
        }
    };
    builder.exists(&common_directory.join("HEAD")).then(|| Checkout {
        root: root.into(),
        git_directory,
        common_directory,
    })
}

pub(super) fn grant_checkout(builder: &mut PolicyBuilder, checkout: &Checkout, worktrees_directory: &Path) {
    let Checkout { root, git_directory, common_directory } = checkout;
    let is_linked = git_directory != common_directory;
    builder.untrusted_directories.push(common_directory.clone());
    // If the rest of the checkout were hidden, `git commit -a` would record its deletion.
    let is_own_worktree = is_linked && root.parent() == Some(worktrees_directory);
    builder.grant(root, if is_own_worktree { Access::Write } else { Access::Read });
    if is_linked {
        builder.grant(common_directory, Access::Read);
        builder.protect(common_directory);
        builder.policy.shared_git_directory = Some(common_directory.clone());
        SHARED_DIRECTORIES.iter().for_each(|name| drop(builder.grant(&common_directory.join(name), Access::Write)));
        builder.grant_directory(&common_directory.join("logs"), Access::Write);
        builder.protect(&root.join(".git"));
    }
    builder.grant(git_directory, Access::Write);
    builder.policy.audited_repository = Some(common_directory.clone());
    if is_linked {
        ["commondir", "gitdir"].iter().for_each(|name| builder.protect(&git_directory.join(name)));
        builder.protect_or_reserve(&git_directory.join("config.worktree"), Some(""));
    } else {
        if *git_directory != root.join(".git") {
            builder.protect(&root.join(".git"));
        }
        for name in ["config", "config.worktree", "commondir", "hooks"] {
            builder.protect_or_audit(&git_directory.join(name));
        }
        ["hooks", "worktrees"].iter().for_each(|name| builder.protect_or_reserve(&git_directory.join(name), None));
    }
    protect_submodules(builder, &git_directory.join("modules"), MAX_MODULE_DEPTH);
    for hooks in read_config_values(builder, common_directory, "hookspath") {
        builder.protect_or_audit(&root.join(hooks));
    }
    for included_file in read_config_values(builder, common_directory, "path") {
        builder.protect_or_audit(&common_directory.join(included_file));
    }
}

fn protect_submodules(builder: &mut PolicyBuilder, directory: &Path, max_depth: usize) {
    if max_depth == 0 || builder.host.file_system.inspect(directory) != Some(Entry::Directory) {
        return;
    }
    if builder.exists(&directory.join("HEAD")) {
        ["config", "hooks"].iter().for_each(|name| builder.protect(&directory.join(name)));
        return protect_submodules(builder, &directory.join("modules"), max_depth - 1);
    }
    for (name, _) in builder.host.file_system.list_directory(directory) {
        protect_submodules(builder, &directory.join(name), max_depth - 1);
    }
}

/// Returns the values of `key` in any section of a repository's config.
fn read_config_values(builder: &PolicyBuilder, git_directory: &Path, key: &str) -> Vec<String> {
    let config = builder.host.file_system.read_text(&git_directory.join("config"), MAX_FILE_BYTES).unwrap_or_default();
    let entries = config.lines().filter_map(|line| line.split_once('='));
    let values = entries.filter(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map(|(_, value)| value.trim());
    values.map(|value| value.trim_matches('"').to_owned()).filter(|value| !matches!(&**value, "" | ".")).collect()
}

/// Gives git a global config in `cache` that has the user's identity, unless the user's own file is granted.
pub(super) fn grant_identity(builder: &mut PolicyBuilder, cache: &Path) {
    let host = builder.host;
    for path in GLOBAL_RULE_FILES.iter().filter_map(|template| host.expand_path(template)) {
        builder.grant_inferred(&path);
    }
    let files = GLOBAL_CONFIG_FILES.iter().filter_map(|template| host.expand_path(template));
    let mut files = files.filter_map(|file| builder.canonicalize(&file));
    if host.env.contains_key("GIT_CONFIG_GLOBAL") || files.any(|file| builder.policy.get_access(&file) >= Access::Read)
    {
        return;
    }
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let mut config = String::new();
    for (key, value) in host.git_config {
        let is_allowed = GLOBAL_KEY_PREFIXES.split_whitespace().any(|prefix| key.starts_with(prefix));
        let Some((table, name)) = key.rsplit_once('.').filter(|_| is_allowed) else { continue };
        let header = table.split_once('.').map(|(section, subsection)| format!("{section} {}", quote(subsection)));
        config += &format!("[{}]\n\t{name} = {}\n", header.as_deref().unwrap_or(table), quote(value));
        if name.ends_with("file") {
            host.expand_path(value).and_then(|path| builder.grant_inferred(&path));
        }
    }
    let file = cache.join("gitconfig");
    builder.policy.env.insert("GIT_CONFIG_GLOBAL".into(), file.display().to_string());
    builder.policy.cache_files.insert(file, config);
}
