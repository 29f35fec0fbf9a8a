//! Collects rules, and reduces them to what a mechanism can enforce.
//!
//! An agent can plant a symlink wherever it can write, and a later start would grant its target. So no grant follows a
//! symlink in a directory that any session may write.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::file_system::{Entry, ResolvedPath, resolve_path};
use super::mechanism::Mechanism;
use super::policy::{Access, Policy};
use super::request::Host;
use crate::error::{Code, UserError};
use crate::text;

pub(super) struct PolicyBuilder<'a> {
    pub host: &'a Host<'a>,
    pub policy: Policy,
    pub home: Option<PathBuf>,
    pub cwd: PathBuf,
    /// The directories that this or another session may write.
    pub untrusted_directories: Vec<PathBuf>,
    /// The paths in `writePaths`, which stay writable even if they would be protected.
    pub configured_write_paths: Vec<PathBuf>,
    protected_paths: BTreeSet<PathBuf>,
}

impl<'a> PolicyBuilder<'a> {
    pub(super) fn new(host: &'a Host<'a>) -> Self {
        let mut builder = Self {
            host,
            policy: Policy::default(),
            home: None,
            cwd: PathBuf::new(),
            untrusted_directories: Vec::new(),
            configured_write_paths: Vec::new(),
            protected_paths: BTreeSet::new(),
        };
        builder.home = host.expand_path("~").and_then(|home| builder.resolve_trusted(&home));
        builder
    }

    /// For a path that the gateway itself depends on. Its symlinks are trusted from now on.
    pub(super) fn resolve_trusted(&mut self, path: &Path) -> Option<PathBuf> {
        let resolved = resolve_path(self.host.file_system, path)?;
        self.policy.links.extend(resolved.links);
        Some(resolved.path)
    }

    /// Follows every symlink, so the result must not be granted.
    pub(super) fn canonicalize(&self, path: &Path) -> Option<PathBuf> {
        resolve_path(self.host.file_system, path).map(|resolved| resolved.path)
    }

    /// Returns `None` if the path leads through a symlink that an agent may have planted.
    pub(super) fn resolve(&self, path: &Path) -> Option<ResolvedPath> {
        let is_planted = |link: &PathBuf| {
            !self.policy.links.contains_key(link)
                && self.untrusted_directories.iter().any(|directory| link.starts_with(directory))
        };
        resolve_path(self.host.file_system, path)
            .filter(|resolved| !resolved.links.iter().any(|(link, _)| is_planted(link)))
    }

    pub(super) fn exists(&self, path: &Path) -> bool {
        self.host.file_system.inspect(path).is_some()
    }

    /// Whether `path` is `/`, the home directory or an ancestor of it.
    pub(super) fn contains_home(&self, path: &Path) -> bool {
        path.parent().is_none() || self.home.as_ref().is_some_and(|home| home.starts_with(path))
    }

    /// Never reduces access, so grant writes before reads. Returns the resolved path, unless it is missing or untrusted.
    pub(super) fn grant(&mut self, path: &Path, access: Access) -> Option<PathBuf> {
        let resolved = self.resolve(path).filter(|resolved| resolved.entry.is_some())?;
        Some(self.add_rule(resolved, access))
    }

    /// Like [`Self::grant`], but a missing directory is created.
    pub(super) fn grant_directory(&mut self, path: &Path, access: Access) -> Option<PathBuf> {
        let resolved = self.resolve(path)?;
        if resolved.entry.is_none() {
            self.policy.placeholders.insert(resolved.path.clone(), None);
        }
        Some(self.add_rule(resolved, access))
    }

    /// For a path that nobody configured, such as an entry of PATH. It is skipped if it would expose a whole workspace
    /// root, the home directory or `/tmp`.
    pub(super) fn grant_inferred(&mut self, path: &Path) -> Option<PathBuf> {
        let resolved = self.resolve(path).filter(|resolved| resolved.entry.is_some())?;
        let is_too_broad = self.contains_home(&resolved.path)
            || resolved.path == Path::new("/tmp")
            || self.untrusted_directories.iter().any(|directory| directory.starts_with(&resolved.path));
        (!is_too_broad).then(|| self.add_rule(resolved, Access::Read))
    }

    fn add_rule(&mut self, ResolvedPath { path, links, .. }: ResolvedPath, access: Access) -> PathBuf {
        self.policy.links.extend(links);
        self.policy.rules.insert(path.clone(), access.max(self.policy.get_access(&path)));
        path
    }

    /// Hides an existing path from a grant of one of its ancestors. A grant of the path itself, or below it, stays.
    pub(super) fn hide(&mut self, path: &Path) {
        let resolved = resolve_path(self.host.file_system, path).filter(|resolved| resolved.entry.is_some());
        if let Some(ResolvedPath { path, .. }) = resolved.filter(|resolved| self.is_visible(&resolved.path)) {
            self.policy.rules.entry(path).or_insert(Access::Hidden);
        }
    }

    /// Hides `path` from every grant so far, with the siblings that extend its name, such as `-wal` and `.bak` files.
    ///
    /// A mask on the path itself would not last: Linux detaches it when the file is replaced.
    pub(super) fn hide_permanently(&mut self, path: &Path) -> Result<(), UserError> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name().and_then(|name| name.to_str())) else {
            return Ok(());
        };
        if self.cwd.starts_with(path) || self.cwd == parent {
            let (cwd, path) = (format_path(&self.cwd), format_path(path));
            return Err(UserError::new(
                Code::PolicyRejected,
                format!("The sandbox cannot give the agent {cwd} and also hide the gateway's {path}."),
                "Move the gateway's files out of the session's directory, or choose another directory.",
            ));
        }
        let is_related = |sibling: &str| {
            let suffix = sibling.trim_start_matches('.').strip_prefix(name.trim_start_matches('.'));
            suffix.is_some_and(|suffix| !suffix.starts_with(char::is_alphanumeric))
        };
        self.split_directory(parent);
        let is_secret = |rule: &Path| {
            let is_sibling = rule.parent() == Some(parent) && !self.cwd.starts_with(rule);
            rule.starts_with(path)
                || (is_sibling && rule.file_name().is_some_and(|name| is_related(&name.to_string_lossy())))
        };
        self.policy.rules.retain(|rule, _| !is_secret(rule));
        Ok(())
    }

    /// Replaces the grant of `directory` with one for each of its current entries.
    fn split_directory(&mut self, directory: &Path) {
        if !self.is_visible(directory) {
            return;
        }
        let access = self.policy.get_access(directory);
        self.policy.rules.insert(directory.into(), Access::Hidden);
        for (name, entry) in self.host.file_system.list_directory(directory) {
            match entry {
                Entry::Link(target) => drop(self.policy.links.insert(directory.join(name), target)),
                _ => drop(self.policy.rules.entry(directory.join(name)).or_insert(access)),
            }
        }
    }

    /// Makes an existing path read-only if it would be writable.
    pub(super) fn protect(&mut self, path: &Path) {
        let resolved = resolve_path(self.host.file_system, path).filter(|resolved| resolved.entry.is_some());
        self.protected_paths.extend(resolved.map(|resolved| resolved.path));
    }

    /// Like [`Self::protect`], and also keeps the agent from creating it. `text` is `None` for a directory.
    pub(super) fn protect_or_reserve(&mut self, path: &Path, text: Option<&str>) {
        if self.exists(path) {
            return self.protect(path);
        }
        // A mount needs a mount point.
        if self.host.mechanism == Mechanism::Bubblewrap && self.policy.get_access(path) == Access::Write {
            self.policy.placeholders.insert(path.into(), text.map(str::to_owned));
        }
        self.protected_paths.insert(path.into());
    }

    /// Like [`Self::protect`]. If the path stays writable, as a missing one does, changes to it are reported instead.
    pub(super) fn protect_or_audit(&mut self, path: &Path) {
        self.protect(path);
        self.policy.audited_paths.insert(path.into());
    }

    fn is_visible(&self, path: &Path) -> bool {
        self.policy.get_access(path) >= Access::Read
    }

    pub(super) fn finish(mut self) -> Result<Policy, UserError> {
        for path in std::mem::take(&mut self.protected_paths) {
            if self.policy.get_access(&path) == Access::Write && !self.configured_write_paths.contains(&path) {
                self.policy.rules.insert(path, Access::Read);
            }
        }
        self.remove_redundant_rules();
        if self.host.mechanism == Mechanism::Landlock {
            self.remove_deny_rules()?;
        } else {
            self.pin_ancestors();
        }
        let mut links = std::mem::take(&mut self.policy.links);
        links.retain(|link, _| self.policy.get_access(link) < Access::Connect);
        let mut audited_paths = std::mem::take(&mut self.policy.audited_paths);
        // Linux detaches the read-only mount of a file that is replaced from outside, as by `git config`.
        let may_become_writable = |path: &Path| {
            self.policy.get_inherited_access(path) == Access::Write
                && self.host.file_system.inspect(path) != Some(Entry::Directory)
        };
        audited_paths.retain(|path| {
            (self.policy.get_access(path) == Access::Write || may_become_writable(path))
                && !self.configured_write_paths.contains(path)
        });
        Ok(Policy { links, audited_paths, ..self.policy })
    }

    fn remove_redundant_rules(&mut self) {
        for (path, access) in self.policy.rules.clone() {
            if access == self.policy.get_inherited_access(&path) {
                self.policy.rules.remove(&path);
            }
        }
    }

    /// Landlock only adds access, so each directory above a hidden path is granted entry by entry.
    fn remove_deny_rules(&mut self) -> Result<(), UserError> {
        for (path, access) in self.policy.rules.clone() {
            if access == Access::Read && self.policy.get_inherited_access(&path) == Access::Write {
                self.policy.rules.remove(&path);
            } else if access == Access::Hidden && path.starts_with(&self.cwd) {
                let (cwd, path) = (format_path(&self.cwd), format_path(&path));
                return Err(UserError::new(
                    Code::PolicyRejected,
                    format!("Landlock cannot hide {path} inside the session's directory, {cwd}."),
                    "Choose a directory that does not contain it, or install `bubblewrap`.",
                ));
            } else if access == Access::Hidden {
                let ancestors: Vec<&Path> = path.ancestors().skip(1).collect();
                ancestors.into_iter().rev().for_each(|ancestor| self.split_directory(ancestor));
            }
        }
        self.policy.rules.retain(|_, access| *access != Access::Hidden);
        Ok(())
    }

    /// A directory with a rule of its own cannot be renamed. Otherwise the agent could move a protected path's parent
    /// aside and create another.
    fn pin_ancestors(&mut self) {
        for (path, _) in self.policy.rules.clone().into_iter().filter(|(_, access)| *access != Access::Write) {
            let is_writable = |ancestor: &&Path| self.policy.get_access(ancestor) == Access::Write;
            let ancestors: Vec<&Path> = path.ancestors().skip(1).take_while(is_writable).collect();
            self.policy.rules.extend(ancestors.into_iter().map(|ancestor| (ancestor.into(), Access::Write)));
        }
    }
}

pub(super) fn format_path(path: &Path) -> String {
    text::format_inline_code(&text::truncate(&path.to_string_lossy(), 300))
}
