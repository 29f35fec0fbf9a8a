//! A user's repository, and git directories that share its files without its config.
//!
//! An agent can write to the repository's config, also between two git commands. So a command that reads or writes
//! file contents, and could start a filter or a diff driver, runs only in an [`IsolatedRepository`].

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use threadbound_core::error::{Code, UserError};

use crate::paths::{
    create_private_directory, format_path, list_directory, map_io_error, remove_recursively, split_once, split_records,
    to_path,
};
use crate::runner::{ConfigEntries, GitCommand, Runner};

/// The keys that describe how to read and write a checkout's files. None of them names a program.
const FILE_CONFIG_KEYS: [&str; 12] = [
    "core.attributesfile",
    "core.autocrlf",
    "core.eol",
    "core.excludesfile",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.sharedrepository",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.symlinks",
    "lfs.url",
];

/// Starts no process.
pub fn is_in_repository(cwd: &Path) -> bool {
    find_root(cwd).is_some()
}

pub(super) fn find_root(cwd: &Path) -> Option<PathBuf> {
    let is_root = |directory: &&Path| directory.join(".git").is_file() || directory.join(".git/HEAD").exists();
    cwd.canonicalize().ok()?.ancestors().find(is_root).map(Path::to_owned)
}

pub(super) fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) struct ConfigEntry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// It is from the system or the global config, which no agent can write.
    pub is_operator: bool,
}

pub(super) struct Repository<'a> {
    pub runner: &'a Runner,
    pub root: PathBuf,
    /// Holds this checkout's index and HEAD.
    pub git_directory: PathBuf,
    /// Holds the objects and refs.
    pub common_directory: PathBuf,
    object_format: String,
    /// The output of `git config --list --show-scope -z`.
    config: Vec<u8>,
    file_config: ConfigEntries,
    disabled_hooks: ConfigEntries,
}

impl<'a> Repository<'a> {
    pub(super) fn find(runner: &'a Runner, cwd: &Path) -> Result<Self, UserError> {
        let root = find_root(cwd).ok_or_else(|| {
            let cause = format!("{} is not in a git repository.", cwd.display());
            UserError::new(
                Code::InvalidCommand,
                cause,
                "Choose a directory in a repository, or run `git init` there and create a commit.",
            )
        })?;
        let repository = Self::open(runner, root)?;
        if repository.has_foreign_git_directory() {
            let (root, common_directory) = (repository.root.display(), repository.common_directory.display());
            let cause = format!("The `.git` of {root} leads to {common_directory}, which belongs to another checkout.");
            let fix = "Restore that `.git` file, or run `git worktree repair` in its repository.";
            return Err(UserError::new(Code::PolicyRejected, cause, fix));
        }
        Ok(repository)
    }

    /// An agent may have rewritten `.git` or `commondir`, to have the gateway read a repository that its sandbox hides.
    fn has_foreign_git_directory(&self) -> bool {
        let Self { root, git_directory, common_directory, .. } = self;
        if git_directory == common_directory {
            return git_directory.ends_with(".git") && git_directory.parent() != Some(root);
        }
        // The link of a worktree that was moved leads nowhere.
        let backlink = git_directory.join("gitdir");
        let backlink = backlink.is_file().then(|| std::fs::read_to_string(&backlink).ok()).flatten();
        let owner = backlink.and_then(|backlink| git_directory.join(backlink.trim_end()).canonicalize().ok());
        git_directory.parent() != Some(&common_directory.join("worktrees"))
            || owner.is_some_and(|owner| owner != root.join(".git"))
    }

    /// `root` is the root of a checkout, or a git directory.
    pub(super) fn open(runner: &'a Runner, root: PathBuf) -> Result<Self, UserError> {
        let query = ["rev-parse", "--show-object-format", "--path-format=absolute", "--git-dir", "--git-common-dir"];
        let (output, config) = runner.join(
            || runner.git(&root, &query).read_bytes(),
            || runner.git(&root, &["config", "--list", "--show-scope", "-z"]).read_bytes(),
        )?;
        let lines: Vec<_> = output.split(|&byte| byte == b'\n').collect();
        let [object_format, git_directory, common_directory, _] = lines[..] else {
            let cause = format!("The output of `git rev-parse` for {} cannot be parsed.", root.display());
            let fix = "Use git 2.31 or later, and a repository whose path has no line break.";
            return Err(UserError::new(Code::BackendUnavailable, cause, fix));
        };
        let common_directory = to_path(common_directory).to_owned();
        let (file_config, disabled_hooks) = filter_config(&config, &common_directory);
        Ok(Self {
            runner,
            root,
            git_directory: to_path(git_directory).to_owned(),
            common_directory,
            object_format: String::from_utf8_lossy(object_format).into_owned(),
            file_config,
            config,
            disabled_hooks,
        })
    }

    /// Only for commands on refs, objects and the index. See the module's documentation.
    pub(super) fn git(&self, arguments: &[&str]) -> GitCommand<'a> {
        self.runner.git(&self.root, arguments).config(&self.disabled_hooks)
    }

    /// For a ref that only this runner's jobs write, after a power cut.
    pub(super) fn remove_ref_lock(&self, name: &str) {
        let _ = std::fs::remove_file(self.common_directory.join(format!("{name}.lock")));
    }

    pub(super) fn resolve_revision(&self, revision: &str) -> Result<Option<String>, UserError> {
        let output = self.git(&["cat-file", "--batch-check=%(objectname)"]).input(revision).read_text()?;
        Ok(Some(output).filter(|output| is_object_id(output)))
    }

    pub(super) fn list_config(&self) -> impl Iterator<Item = ConfigEntry<'_>> {
        parse_config(&self.config)
    }

    /// The section and the name in `key` are in lowercase.
    pub(super) fn get_config_value(&self, key: &str) -> Option<String> {
        self.list_config().filter(|entry| entry.key == key.as_bytes()).last().map(|entry| format_path(entry.value))
    }

    pub(super) fn list_remotes(&self) -> Vec<String> {
        let names = self.list_config().filter_map(|entry| entry.key.strip_prefix(b"remote.")?.strip_suffix(b".url"));
        names.map(format_path).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether the system or the global config defines the filter `driver`.
    pub(super) fn has_operator_filter(&self, driver: &[u8]) -> bool {
        let prefix = [b"filter.", driver, b"."].concat();
        self.file_config.iter().any(|(key, _)| key.starts_with(&prefix))
    }

    /// Lets `command` read this repository's objects. The value is quoted, since a colon would split it.
    pub(super) fn share_objects<'b>(&self, command: GitCommand<'b>) -> GitCommand<'b> {
        let mut value = vec![b'"'];
        for &byte in self.common_directory.join("objects").as_os_str().as_bytes() {
            value.extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]));
        }
        value.push(b'"');
        command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", OsString::from_vec(value))
    }

    /// Replaces `directory` with a git directory that has this repository's object format, ignore rules and LFS files.
    pub(super) fn init_git_directory(&self, directory: &Path, head: &str) -> Result<(), UserError> {
        remove_recursively(directory)?;
        for name in ["info", "objects/pack", "refs"] {
            create_private_directory(&directory.join(name))?;
        }
        // It may share the repository's objects without its refs, so git must never prune them.
        let extensions = format!("objectformat = {}\npreciousobjects = true", self.object_format);
        let config = format!("[core]\nrepositoryformatversion = 1\n[extensions]\n{extensions}\n");
        std::fs::write(directory.join("config"), config)
            .and_then(|()| std::fs::write(directory.join("HEAD"), format!("{head}\n")))
            .and_then(|()| symlink(self.common_directory.join("info/exclude"), directory.join("info/exclude")))
            .map_err(map_io_error(directory))?;
        // Not `lfs.storage`, which Git LFS would also apply to a remote on this disk.
        let lfs_directory = self.common_directory.join("lfs");
        if lfs_directory.is_dir() {
            symlink(lfs_directory, directory.join("lfs")).map_err(map_io_error(directory))?;
        }
        Ok(())
    }

    /// A command on this checkout's files that reads `git_directory` in place of the repository's own.
    pub(super) fn git_with_directory(&self, git_directory: &Path, arguments: &[&str]) -> GitCommand<'a> {
        let command = self.runner.git(&self.root, arguments).config(&self.file_config);
        command.config(&[("core.splitindex", "false")]).env("GIT_DIR", git_directory).env("GIT_WORK_TREE", &self.root)
    }
}

/// A checkout with its own index, objects and attributes, but none of its config. Only the filters of the operator's
/// system and global config run, and they do not see the repository's config either.
pub(super) struct IsolatedRepository<'a> {
    repository: &'a Repository<'a>,
    pub git_directory: PathBuf,
}

impl<'a> IsolatedRepository<'a> {
    pub(super) fn create(repository: &'a Repository<'a>, head_commit: &str) -> Result<Self, UserError> {
        let git_directory = repository.runner.directory.join("isolated");
        repository.init_git_directory(&git_directory, head_commit)?;
        let link = |source: &Path, name: &Path| symlink(source.join(name), git_directory.join(name));
        let names = list_directory(&repository.git_directory).map(|entry| entry.file_name());
        names
            .filter(|name| name.as_bytes().starts_with(b"sharedindex."))
            .chain(["info/sparse-checkout".into()])
            .try_for_each(|name| link(&repository.git_directory, name.as_ref()))
            .and_then(|()| link(&repository.common_directory, "info/attributes".as_ref()))
            .map_err(map_io_error(&git_directory))?;
        Ok(Self { repository, git_directory })
    }

    pub(super) fn git(&self, arguments: &[&str]) -> GitCommand<'a> {
        let command = self.repository.git_with_directory(&self.git_directory, arguments);
        self.repository.share_objects(command).env("GIT_INDEX_FILE", self.repository.git_directory.join("index"))
    }
}

impl Drop for IsolatedRepository<'_> {
    fn drop(&mut self) {
        let _ = remove_recursively(&self.git_directory);
    }
}

/// Omits the options that the runner passes to every command.
fn parse_config(config: &[u8]) -> impl Iterator<Item = ConfigEntry<'_>> {
    let mut records = split_records(config);
    let entries = std::iter::from_fn(move || records.next().zip(records.next()));
    entries.filter(|(scope, _)| !matches!(*scope, b"command")).map(|(scope, entry)| {
        let (key, value) = split_once(entry, b'\n').unwrap_or((entry, b"true"));
        ConfigEntry { key, value, is_operator: matches!(scope, b"system" | b"global") }
    })
}

/// Returns the entries that an isolated command needs, and entries that disable the hooks that config defines.
fn filter_config(config: &[u8], common_directory: &Path) -> (ConfigEntries, ConfigEntries) {
    let resolve_lfs_storage =
        |path: &[u8]| (b"lfs.storage".to_vec(), common_directory.join(to_path(path)).into_os_string().into_vec());
    let (mut file_config, mut disabled_hooks) = (Vec::new(), Vec::new());
    for ConfigEntry { key, value, is_operator } in parse_config(config) {
        let is_operator_filter = key.starts_with(b"filter.") && is_operator;
        // Git LFS derives its endpoint from the remote's URL.
        let is_remote_url = key.starts_with(b"remote.") && key.ends_with(b".url");
        if is_operator_filter || is_remote_url || FILE_CONFIG_KEYS.iter().any(|name| name.as_bytes() == key) {
            file_config.push((key.to_vec(), value.to_vec()));
        } else if key == b"lfs.storage" {
            file_config.push(resolve_lfs_storage(value));
        } else if let Some(hook) = key.strip_suffix(b".event").filter(|_| key.starts_with(b"hook.")) {
            disabled_hooks.push(([hook, b".enabled"].concat(), b"false".to_vec()));
        }
    }
    (file_config, disabled_hooks)
}
