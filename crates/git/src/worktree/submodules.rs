//! Checks out submodules. `git submodule update` is not used, since it runs programs that the repository's config names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use threadbound_core::error::{Code, UserError};
use threadbound_core::text::format_inline_code;

use super::checkout::check_out_files;
use crate::paths::{
    create_private_directory, format_path, is_safe_path, list_directory, read_metadata, split_once, split_records,
};
use crate::remote::connection::{RemoteConnection, RemoteCredentials};
use crate::remote::fetch::{CLONE_TIMEOUT, build_fetch_error};
use crate::repository::Repository;

const MAX_DEPTH: usize = 5;
/// A remote-tracking ref, so that the pinned commit does not count as unpushed work.
const PINNED_REF: &str = "refs/remotes/superproject/pinned";

#[derive(Clone, Copy)]
pub(super) struct SubmoduleOptions<'a> {
    /// `.gitmodules` is that of the remote's base. Otherwise an agent or a fork may have chosen its URLs, and only those
    /// that the repository's config has registered are contacted.
    pub trusts_urls: bool,
    /// The commit is from a fork.
    pub is_untrusted: bool,
    /// Nobody runs `git submodule init` in a clone that the gateway made, so trusted URLs are registered there.
    pub is_managed_clone: bool,
    pub credentials: Option<&'a RemoteCredentials>,
}

#[derive(Default)]
struct Submodule {
    name: String,
    path: String,
    url: String,
    is_disabled: bool,
}

/// Returns a warning for each submodule that stays empty.
pub(super) fn check_out_submodules(
    checkout: &Repository,
    commit: &str,
    options: &SubmoduleOptions,
) -> Result<Vec<UserError>, UserError> {
    let mut warnings = Vec::new();
    check_out_level(checkout, commit, &checkout.common_directory, options, 0, &mut warnings)?;
    Ok(warnings)
}

/// `local_copy` is the git directory of the same repository in the operator's checkout. It need not exist.
fn check_out_level(
    parent: &Repository,
    commit: &str,
    local_copy: &Path,
    options: &SubmoduleOptions,
    depth: usize,
    warnings: &mut Vec<UserError>,
) -> Result<(), UserError> {
    if depth == MAX_DEPTH || read_metadata(&parent.root, b".gitmodules").is_none_or(|metadata| !metadata.is_file()) {
        return Ok(());
    }
    let tree = parent.git(&["ls-tree", "-r", "-d", "-z", commit]).read_bytes()?;
    let parse_gitlink = |record| {
        let (fields, path) = split_once(record, b'\t')?;
        Some((format_path(path), format_path(fields.strip_prefix(b"160000 commit ")?)))
    };
    let pinned_commits: BTreeMap<_, _> = split_records(&tree).filter_map(parse_gitlink).collect();
    for submodule in list_submodules(parent) {
        // A sparse checkout omits the directory.
        let is_present = read_metadata(&parent.root, submodule.path.as_bytes()).is_some_and(|entry| entry.is_dir());
        let Some(commit) = pinned_commits.get(&submodule.path).filter(|_| is_present) else { continue };
        let local_copy = local_copy.join("modules").join(&submodule.name);
        let result = clone_submodule(parent, &submodule, commit, &local_copy, options).and_then(|repository| {
            warnings.extend(check_out_files(&repository, commit, options.is_untrusted, options.credentials)?);
            // This commit came from a trusted source, though a fork may have chosen it.
            let options = SubmoduleOptions { trusts_urls: !options.is_untrusted, is_managed_clone: false, ..*options };
            check_out_level(&repository, commit, &local_copy, &options, depth + 1, warnings)
        });
        if let Err(error) = result {
            parent.runner.check_cancelled()?;
            let cause =
                format!("The submodule {} is not checked out. {}", format_inline_code(&submodule.path), error.cause);
            warnings.push(UserError { cause, ..error });
        }
    }
    Ok(())
}

/// Omits those with `update = none`, as git does.
fn list_submodules(parent: &Repository) -> Vec<Submodule> {
    let query = ["config", "--no-includes", "--file", ".gitmodules", "--list", "-z"];
    let config = parent.git(&query).read_text().unwrap_or_default();
    let mut submodules = BTreeMap::<&str, Submodule>::new();
    for (key, value) in config.split('\0').filter_map(|entry| entry.split_once('\n')) {
        let Some((name, field)) = key.strip_prefix("submodule.").and_then(|key| key.rsplit_once('.')) else { continue };
        let submodule =
            submodules.entry(name).or_insert_with(|| Submodule { name: name.into(), ..Submodule::default() });
        match field {
            "path" => submodule.path = value.trim_end_matches('/').into(),
            "url" => submodule.url = value.into(),
            "update" => submodule.is_disabled = value == "none",
            _ => {}
        }
    }
    submodules.into_values().filter(|submodule| !submodule.is_disabled).collect()
}

/// Returns a repository whose HEAD is `commit`, and whose files are not written yet.
fn clone_submodule<'a>(
    parent: &Repository<'a>,
    submodule: &Submodule,
    commit: &str,
    local_copy: &Path,
    options: &SubmoduleOptions,
) -> Result<Repository<'a>, UserError> {
    let (runner, root) = (parent.runner, parent.root.join(&submodule.path));
    let git_directory = choose_git_directory(parent, submodule)?;
    let url_key = format!("submodule.{}.url", submodule.name);
    let mut registered_url = parent.get_config_value(&url_key);
    if options.trusts_urls && options.is_managed_clone {
        let url = resolve_url(parent, &submodule.url);
        if registered_url.as_ref() != Some(&url) {
            // Another session may be writing the same value.
            let _ = parent.git(&["config", "--local", "--", &url_key, &url]).run();
        }
        registered_url = Some(url);
    }
    let is_url_trusted = options.trusts_urls || registered_url.is_some();
    let url = registered_url.unwrap_or_else(|| resolve_url(parent, &submodule.url));

    create_private_directory(git_directory.parent().unwrap_or(&git_directory))?;
    let format = if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
    runner.git(&root, &["init", "--quiet", "--template=", format, "--separate-git-dir"]).arg(&git_directory).run()?;
    let set_config = |key: &str| runner.git(&root, &["config", "--", key]);
    set_config("core.worktree").arg(&root).run()?;
    set_config("remote.origin.url").arg(&url).run()?;
    set_config("remote.origin.fetch").arg("+refs/heads/*:refs/remotes/origin/*").run()?;
    set_config("submodule.active").arg(".").run()?;
    let repository = Repository::open(runner, root.clone())?;
    {
        let connection = RemoteConnection::open(&repository, options.credentials)?;
        let fetch = |remote: &str| connection.build_fetch(remote, commit).timeout(CLONE_TIMEOUT);
        let has_local_copy = local_copy.join("HEAD").is_file();
        let copy_locally = || fetch(&local_copy.to_string_lossy()).run().is_ok();
        let is_copied = has_local_copy && !local_copy.join("shallow").exists() && copy_locally();
        if !is_copied && !is_url_trusted {
            let cause = "Its URL is not from the remote's base branch, so the gateway does not contact it.";
            let fix = "Review `.gitmodules`, then run `git submodule update --init` in the project's directory.";
            return Err(UserError::new(Code::PolicyRejected, cause, fix));
        }
        if !is_copied {
            // As for git's own submodules, a local path then needs `protocol.file.allow`.
            let command = fetch("origin").env("GIT_PROTOCOL_FROM_USER", "0");
            command.run().map_err(|error| build_fetch_error(&url, error))?;
        }
    }
    repository.git(&["update-ref", PINNED_REF, commit]).run()?;
    repository.git(&["update-ref", "--no-deref", "HEAD", commit]).run()?;
    Ok(repository)
}

/// A name must not lead out of `modules`, or into another submodule's git directory.
fn choose_git_directory(parent: &Repository, submodule: &Submodule) -> Result<PathBuf, UserError> {
    let modules = parent.git_directory.join("modules");
    let git_directory = modules.join(&submodule.name);
    let is_nested =
        git_directory.ancestors().take_while(|path| *path != modules).any(|path| path.join("HEAD").exists());
    let is_safe = is_safe_path(submodule.name.as_bytes()) && is_safe_path(submodule.path.as_bytes());
    let is_empty = list_directory(&parent.root.join(&submodule.path)).next().is_none();
    if is_safe && is_empty && !is_nested && !git_directory.exists() {
        return Ok(git_directory);
    }
    let cause =
        format!("Its name {} or its path is invalid, or collides with another.", format_inline_code(&submodule.name));
    Err(UserError::new(Code::PolicyRejected, cause, "Correct `.gitmodules`."))
}

/// A URL that starts with `./` or `../` is relative to that of the parent's remote.
fn resolve_url(parent: &Repository, url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.into();
    }
    let local_root = || parent.common_directory.parent().unwrap_or(&parent.root).display().to_string();
    join_url(&parent.get_config_value("remote.origin.url").unwrap_or_else(local_root), url)
}

fn join_url(base: &str, relative_url: &str) -> String {
    let mut url = format!("{}/", base.trim_end_matches('/'));
    for segment in relative_url.split('/').filter(|segment| !matches!(*segment, "" | ".")) {
        match segment {
            ".." => url.truncate(url.trim_end_matches('/').rfind(['/', ':']).map_or(0, |index| index + 1)),
            name => url.extend([name, "/"]),
        }
    }
    url.trim_end_matches('/').into()
}

#[cfg(test)]
mod tests {
    use super::join_url;

    #[test]
    fn relative_url_replaces_the_last_segments_of_the_remote() {
        assert_eq!(join_url("https://host/team/shop.git/", "../library.git"), "https://host/team/library.git");
        assert_eq!(join_url("git@host:team/shop", "../../other/library"), "git@host:other/library");
        assert_eq!(join_url("/code/shop", "./library"), "/code/shop/library");
    }
}
