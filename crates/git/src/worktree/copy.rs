//! Copies ignored files from the project's checkout into a worktree. It overwrites nothing and follows no symlink.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;
use threadbound_core::error::{Code, UserError};
use threadbound_core::workspace::changes::NameList;

use super::uncommitted::DEPENDENCY_DIRECTORIES;
use crate::paths::{
    RelativePath, find_existing_prefix, format_path, is_safe_path, map_io_error, read_metadata, split_records, to_path,
};
use crate::repository::Repository;

const INCLUDE_FILE: &str = ".worktreeinclude";
const MAX_FILE_COUNT: usize = 10_000;
const MAX_TOTAL_BYTES: u64 = 1 << 30;

/// Returns `patterns`, and those in the checkout's `.worktreeinclude`. A worktree's copy of that file is not read, since
/// an agent may have committed it.
pub(super) fn list_patterns(source: &Repository, patterns: &[String]) -> Vec<String> {
    let is_file = read_metadata(&source.root, INCLUDE_FILE.as_bytes()).is_some_and(|metadata| metadata.is_file());
    let text = is_file.then(|| fs::read_to_string(source.root.join(INCLUDE_FILE)).ok()).flatten().unwrap_or_default();
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let configured = patterns
        .iter()
        .map(|pattern| pattern.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(pattern));
    lines.chain(configured).map(str::to_owned).collect()
}

/// The untracked files that match `patterns`, which have the syntax of `.gitignore`. A dependency directory is searched
/// only if a pattern names it.
pub(super) fn list_matching_files(source: &Repository, patterns: &[String]) -> Result<Vec<RelativePath>, UserError> {
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let exclusions = patterns.iter().map(|pattern| format!("--exclude={pattern}"));
    let command = exclusions
        .fold(source.git(&["ls-files", "-z", "--others", "--ignored"]), |command, option| command.arg(option));
    let output = command.read_bytes()?;
    let is_skipped = |name: &[u8]| {
        let is_unnamed = |directory: &&str| !patterns.iter().any(|pattern| pattern.contains(*directory));
        DEPENDENCY_DIRECTORIES.into_iter().filter(is_unnamed).any(|directory| directory.as_bytes() == name)
    };
    let is_listed = |path: &&[u8]| is_safe_path(path) && !path.split(|&byte| byte == b'/').any(is_skipped);
    Ok(split_records(&output).filter(is_listed).map(<[u8]>::to_vec).collect())
}

/// A text that changes whenever one of `paths` does.
pub(super) fn describe_files(source: &Repository, paths: &[RelativePath]) -> String {
    let describe = |path: &RelativePath| {
        let stat = read_metadata(&source.root, path).map(|file| (file.size(), file.mtime(), file.mtime_nsec()));
        format!("{} {stat:?}\n", format_path(path))
    };
    paths.iter().take(MAX_FILE_COUNT).map(describe).collect()
}

/// Returns a warning that names the files which may not be copied.
pub(super) fn copy_files(
    source: &Repository,
    checkout: &Repository,
    paths: &[RelativePath],
) -> Result<Option<UserError>, UserError> {
    let sizes = paths.iter().filter_map(|path| read_metadata(&source.root, path)).map(|metadata| metadata.len());
    if paths.len() > MAX_FILE_COUNT || sizes.sum::<u64>() > MAX_TOTAL_BYTES {
        let cause = format!("No file was copied: the patterns match more than {MAX_FILE_COUNT} files or 1 GiB.");
        let fix = "Narrow `copyFiles` and `.worktreeinclude`, and install dependencies with `setupCommand`.";
        return Ok(Some(UserError::new(Code::LimitReached, cause, fix)));
    }
    let missing_paths: Vec<_> = paths.iter().filter(|path| read_metadata(&checkout.root, path).is_none()).collect();
    let is_copyable = |path: &&RelativePath| {
        read_metadata(&source.root, path).is_some_and(|metadata| metadata.is_file())
            && find_existing_prefix(&checkout.root, path).is_some_and(|(_, metadata)| metadata.is_dir())
    };
    let candidates: Vec<_> = missing_paths.iter().copied().filter(is_copyable).collect();
    // An ignore file that is copied applies to its neighbours, as in husky's `.husky/_`, so the source's rules count too.
    let mut ignored_paths = list_ignored_paths(checkout, &candidates);
    let has_copied_rules = |path: &RelativePath| {
        let ignore_file = to_path(path).with_file_name(".gitignore");
        candidates.iter().any(|candidate| to_path(candidate) == ignore_file)
    };
    ignored_paths.extend(list_ignored_paths(source, &candidates).into_iter().filter(has_copied_rules));
    for path in &ignored_paths {
        checkout.runner.check_cancelled()?;
        let target = checkout.root.join(to_path(path));
        copy_file(&source.root.join(to_path(path)), &target).map_err(map_io_error(&target))?;
    }
    let skipped_paths = missing_paths.into_iter().filter(|path| !ignored_paths.contains(*path));
    let skipped: NameList = skipped_paths.map(|path| format_path(path)).collect();
    Ok((skipped.total_count > 0).then(|| {
        let cause = format!("Not copied into the worktree: {skipped}. Only regular files that git ignores are copied.");
        let fix = "Add each to `.gitignore` on the base branch, and replace any symlink with its file.";
        UserError::new(Code::PolicyRejected, cause, fix)
    }))
}

fn list_ignored_paths(repository: &Repository, paths: &[&RelativePath]) -> BTreeSet<RelativePath> {
    if paths.is_empty() {
        return BTreeSet::new();
    }
    // The prefix keeps a leading colon from being read as pathspec magic.
    let input: Vec<u8> = paths.iter().flat_map(|path| [b"./", &path[..], b"\0"].concat()).collect();
    // Git exits with 1 if no path is ignored.
    let output = repository.git(&["check-ignore", "-z", "--stdin"]).input(input).read_bytes().unwrap_or_default();
    split_records(&output).map(|path| path.strip_prefix(b"./").unwrap_or(path).to_vec()).collect()
}

fn copy_file(source: &Path, target: &Path) -> io::Result<()> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut source = File::options().read(true).custom_flags(flags).open(source)?;
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut target =
        File::options().write(true).create_new(true).mode(source.metadata()?.mode() & 0o777).open(target)?;
    io::copy(&mut source, &mut target).map(drop)
}
