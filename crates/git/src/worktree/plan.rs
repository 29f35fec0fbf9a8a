//! Chooses a worktree's directory, branch and base, without the network and without changing anything.

use std::path::{Path, PathBuf};

use threadbound_core::error::{Code, UserError};
use threadbound_core::text::format_inline_code;
use threadbound_core::workspace::changes::Worktree;
use threadbound_core::workspace::source::{BRANCH_PREFIXES, WorktreeSource, format_branch_name, is_valid_branch_name};

use super::directory::check_branch_is_free;
use crate::paths::map_io_error;
use crate::repository::Repository;
use crate::runner::Runner;

#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    /// The value of `--base`.
    pub base: Option<String>,
    /// The project's `baseBranch`.
    pub default_base: Option<String>,
    /// The value of `--branch`.
    pub branch: Option<String>,
    /// The text that a generated branch is named from.
    pub topic: String,
    /// Its `remote`, `base_ref` and `is_branch_named` are ignored.
    pub source: WorktreeSource,
}

pub(crate) fn plan_worktree(
    runner: &Runner,
    cwd: &Path,
    parent: &Path,
    key: &str,
    options: PlanOptions,
) -> Result<(Worktree, String), UserError> {
    let repository = Repository::find(runner, cwd)?;
    let Repository { root, common_directory, .. } = &repository;
    let parent = std::path::absolute(parent).map_err(map_io_error(parent))?;
    // `root` may itself be a worktree, and gone by the time that this one is cleaned up.
    let origin = common_directory.parent().filter(|_| common_directory.ends_with(".git")).unwrap_or(root);
    let path = parent.join(format!("{}-{key}", origin.file_name().unwrap_or_default().display()));

    let PlanOptions { base: requested_base, default_base, branch, topic, mut source } = options;
    (source.remote, source.base_ref) = parse_base(&repository, requested_base.as_deref().or(default_base.as_deref()))?;
    source.is_branch_named = branch.is_some();
    let mut base = resolve_known_base(&repository, &source)?;
    let branch = match branch {
        Some(branch) => {
            check_branch_is_free(&repository, &branch, &path)?;
            match repository.resolve_revision(&format!("refs/heads/{branch}"))? {
                Some(_) if requested_base.is_some() => return Err(build_existing_branch_error(&branch)),
                Some(tip) => base = tip,
                None if requested_base.is_none() && source.remote.is_some() => {
                    source.head_ref.get_or_insert_with(|| format!("refs/heads/{branch}"));
                }
                None => {}
            }
            branch
        }
        None => {
            // A ref cannot be both a branch and a directory of branches.
            let is_blocked = repository.resolve_revision("refs/heads/threadbound")?.is_some();
            format!("{}{}", BRANCH_PREFIXES[usize::from(is_blocked)], format_branch_name(&topic, key))
        }
    };

    let cwd = cwd.canonicalize().map_err(map_io_error(cwd))?;
    let relative_cwd = cwd.strip_prefix(root).unwrap_or(Path::new(""));
    let is_in_subdirectory = !relative_cwd.as_os_str().is_empty() && !base.is_empty();
    if is_in_subdirectory && repository.resolve_revision(&format!("{base}:{}", to_utf8(relative_cwd)?))?.is_none() {
        let (cwd, base_name) = (cwd.display(), source.format_base().unwrap_or("HEAD".into()));
        let cause = format!("{cwd} is not in the {base_name} commit, so it would be missing from the worktree.");
        let fix = "Commit a file in it, or choose a parent directory or another `--base`.";
        return Err(UserError::new(Code::InvalidCommand, cause, fix));
    }
    let worktree_cwd = to_utf8(&path.components().chain(relative_cwd.components()).collect::<PathBuf>())?;
    let (repository, path) = (to_utf8(origin)?, to_utf8(&path)?);
    Ok((Worktree { repository, path, branch, base, source, merged_commit: None }, worktree_cwd))
}

/// Returns the remote and the base ref. A name that is not known locally is taken for a branch of the default remote.
fn parse_base(repository: &Repository, base: Option<&str>) -> Result<(Option<String>, Option<String>), UserError> {
    let remotes = repository.list_remotes();
    let only_remote = remotes.first().filter(|_| remotes.len() == 1);
    let default_remote = remotes.iter().find(|remote| *remote == "origin").or(only_remote);
    let use_default_branch = |remote: &String| (Some(remote.clone()), read_default_branch(repository, remote));
    let Some(base) = base else { return Ok(default_remote.map(use_default_branch).unwrap_or_default()) };
    let remote_branch = remotes.iter().find_map(|remote| {
        Some((remote, base.strip_prefix("refs/remotes/").unwrap_or(base).strip_prefix(&format!("{remote}/"))?))
    });
    match remote_branch {
        Some((remote, "HEAD")) => return Ok(use_default_branch(remote)),
        Some((remote, branch)) if is_valid_branch_name(branch) => {
            return Ok((Some(remote.clone()), Some(branch.into())));
        }
        _ => {}
    }
    if base == "HEAD" || repository.resolve_revision(&format!("{base}^{{commit}}"))?.is_some() {
        return Ok((None, (base != "HEAD").then(|| base.into())));
    }
    let remote = default_remote.filter(|_| is_valid_branch_name(base)).ok_or_else(|| {
        let (base, root) = (format_inline_code(base), repository.root.display());
        let cause = format!("The base {base} is not a branch, a tag or a commit of the repository at {root}.");
        UserError::new(Code::InvalidCommand, cause, "Correct `--base`, or the project's `baseBranch`.")
    })?;
    Ok((Some(remote.clone()), Some(base.into())))
}

fn read_default_branch(repository: &Repository, remote: &str) -> Option<String> {
    let target =
        repository.git(&["symbolic-ref", "--quiet", &format!("refs/remotes/{remote}/HEAD")]).read_text().ok()?;
    let branch = target.strip_prefix(&format!("refs/remotes/{remote}/"))?;
    is_valid_branch_name(branch).then(|| branch.into())
}

/// Empty for a remote's branch that was never fetched.
fn resolve_known_base(repository: &Repository, source: &WorktreeSource) -> Result<String, UserError> {
    if source.remote.is_some() {
        let commit = source.format_tracking_ref().map(|name| repository.resolve_revision(&name)).transpose()?;
        return Ok(commit.flatten().unwrap_or_default());
    }
    let revision = format!("{}^{{commit}}", source.base_ref.as_deref().unwrap_or("HEAD"));
    repository.resolve_revision(&revision)?.ok_or_else(|| {
        let root = repository.root.display();
        let cause = format!("The repository at {root} has no commit to create a worktree from.");
        UserError::new(Code::InvalidCommand, cause, "Create an initial commit, or spawn without a worktree.")
    })
}

fn build_existing_branch_error(branch: &str) -> UserError {
    let cause = format!("The branch {} already exists, so it cannot start from `--base`.", format_inline_code(branch));
    UserError::new(Code::InvalidCommand, cause, "Omit `--base` to continue that branch, or choose a new name.")
}

fn to_utf8(path: &Path) -> Result<String, UserError> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        let cause = format!("The path {} is not valid UTF-8.", path.display());
        UserError::new(Code::InvalidCommand, cause, "Rename the directory.")
    })
}
