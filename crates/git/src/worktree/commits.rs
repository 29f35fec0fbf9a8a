//! Finds the commits that were made in a worktree, wherever they are now, and keeps each one reachable.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use threadbound_core::error::UserError;
use threadbound_core::workspace::changes::{KeptBranch, NestedRepository, Worktree, WorktreeCleanup};
use threadbound_core::workspace::source::BRANCH_PREFIXES;

use crate::paths::list_directory;
use crate::repository::{Repository, is_object_id};
use crate::runner::{GitCommand, Runner};

/// `log.showSignature` would run the program that `gpg.program` names.
const LIST_REFLOG: [&str; 4] = ["log", "--walk-reflogs", "--no-show-signature", "--ignore-missing"];
const SHORT_ID_LENGTH: usize = 12;

/// What a worktree's HEAD and branch have pointed to.
#[derive(Default)]
struct History {
    commits: BTreeSet<String>,
    branches: BTreeSet<String>,
}

/// Returns a report with the stashes, and the branches other than the worktree's own.
pub(super) fn preserve_commits(
    repository: &Repository,
    worktree: &Worktree,
    git_directory: Option<&Path>,
) -> Result<WorktreeCleanup, UserError> {
    let history = read_history(repository, worktree, git_directory)?;
    let recovery_prefix = format!("{}-recovered-", worktree.branch);

    // Another session's branch does not count, since it may be deleted when that session closes.
    let revisions: String = history.commits.iter().map(|commit| format!("{commit}\n")).collect();
    let query = repository.git(&["rev-list", "--parents", "--ignore-missing", "--stdin", "--not"]);
    let query = add_holders(query, Some(worktree), &[]).arg(format!("--branches={recovery_prefix}*"));
    let query = query.arg("--remotes").arg("--tags").arg(format!("refs/heads/{}", worktree.branch)).arg("--");
    for tip in find_tips(&query.input(revisions).read_text()?) {
        let name = format!("{recovery_prefix}{}", &tip[..SHORT_ID_LENGTH]);
        repository.remove_ref_lock(&format!("refs/heads/{name}"));
        repository.git(&["branch", "--no-track", "--", &name, tip]).run()?;
    }

    let format = "--format=%(objectname) %(refname:lstrip=2) %(worktreepath)";
    let all_branches = repository.git(&["for-each-ref", format, "refs/heads"]).read_text()?;
    let root = Path::new(&worktree.path).canonicalize().unwrap_or_else(|_| worktree.path.clone().into());
    let parse_used_branch = |line| {
        let [tip, name, checkout] = str::splitn(line, 3, ' ').collect::<Vec<_>>()[..] else { return None };
        let is_used = history.branches.contains(name) || history.commits.contains(tip);
        let is_session_branch =
            name == worktree.branch || BRANCH_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        let is_foreign = is_session_branch || !(checkout.is_empty() || root == Path::new(checkout));
        (name.starts_with(&recovery_prefix) || (is_used && !is_foreign)).then_some(name)
    };
    let used_branches: Vec<_> = all_branches.lines().filter_map(parse_used_branch).collect();
    let mut cleanup = WorktreeCleanup::default();
    for name in &used_branches {
        let unmerged_count = count_unmerged_commits(repository, worktree, name, &used_branches)?;
        cleanup.branches.extend((unmerged_count > 0).then(|| KeptBranch { name: (*name).into(), unmerged_count }));
    }
    cleanup.stashes = list_stashes(repository, &history)?.into_iter().collect();
    Ok(cleanup)
}

/// The commits of `branch` that neither the worktree's base nor a user's branch outside `ignored_branches` holds.
pub(super) fn count_unmerged_commits(
    repository: &Repository,
    worktree: &Worktree,
    branch: &str,
    ignored_branches: &[&str],
) -> Result<usize, UserError> {
    let command = repository.git(&["rev-list", "--ignore-missing", &format!("refs/heads/{branch}"), "--not"]);
    let command = add_holders(command, Some(worktree), &[ignored_branches, &[branch]].concat());
    Ok(command.arg("--").read_text()?.lines().count())
}

/// The commits of the checked-out `branch` that exist nowhere else.
pub(super) fn count_unpushed_commits(
    checkout: &Repository,
    worktree: Option<&Worktree>,
    branch: Option<&str>,
) -> Result<usize, UserError> {
    let command =
        add_holders(checkout.git(&["rev-list", "--ignore-missing", "HEAD", "--not"]), worktree, branch.as_slice());
    Ok(command.arg("--remotes").arg("--").read_text()?.lines().count())
}

/// Adds the revisions whose commits count as merged: the user's branches, and the base of `worktree`.
fn add_holders<'a>(
    mut command: GitCommand<'a>,
    worktree: Option<&Worktree>,
    ignored_branches: &[&str],
) -> GitCommand<'a> {
    // Two sessions' branches must not each be deleted because the other holds their commits.
    let session_branches = BRANCH_PREFIXES.map(|prefix| format!("{prefix}*"));
    for pattern in ignored_branches.iter().copied().chain(session_branches.iter().map(String::as_str)) {
        command = command.arg(format!("--exclude={pattern}"));
    }
    let revisions = worktree.into_iter().flat_map(|Worktree { base, source, merged_commit, .. }| {
        [Some(base.clone()), merged_commit.clone()]
            .into_iter()
            .flatten()
            .filter(|id| is_object_id(id))
            .chain(source.format_tracking_ref())
    });
    revisions.fold(command.arg("--branches"), |command, revision| command.arg(revision))
}

fn read_history(
    repository: &Repository,
    worktree: &Worktree,
    git_directory: Option<&Path>,
) -> Result<History, UserError> {
    let run_in_worktree = |arguments: &[&str]| match git_directory {
        Some(git_directory) => repository.git(arguments).env("GIT_DIR", git_directory).read_text(),
        None => Ok(String::new()),
    };
    let read_branch_log = [&LIST_REFLOG[..], &["--format=%H %gs"]].concat();
    // The earlier history of a branch that a user named is not the session's.
    let branch_log = match worktree.source.is_branch_named {
        true => String::new(),
        false => {
            repository.git(&read_branch_log).arg(format!("refs/heads/{}", worktree.branch)).arg("--").read_text()?
        }
    };
    let head_log = run_in_worktree(&[&read_branch_log[..], &["HEAD", "--"]].concat())?;
    // These exist even if reflogs are disabled.
    let heads = run_in_worktree(&["rev-list", "--no-walk", "--ignore-missing", "HEAD", "ORIG_HEAD", "--"])?;
    let private_refs = run_in_worktree(&["for-each-ref", "--format=%(objectname)", "refs/worktree", "refs/rewritten"])?;

    let mut history = History { branches: [worktree.branch.clone()].into(), ..History::default() };
    for line in [&branch_log, &head_log, &heads, &private_refs].into_iter().flat_map(|output| output.lines()) {
        let (commit, message) = line.split_once(' ').unwrap_or((line, ""));
        history.commits.insert(commit.to_owned());
        if let Some((from, to)) =
            message.strip_prefix("checkout: moving from ").and_then(|rest| rest.split_once(" to "))
        {
            history.branches.extend([from.to_owned(), to.to_owned()]);
        }
    }
    Ok(history)
}

/// The stash is shared by all worktrees, so an entry is recognized by the branch or the commit that it was made on.
fn list_stashes(repository: &Repository, history: &History) -> Result<Vec<String>, UserError> {
    let query = [&LIST_REFLOG[..], &["--format=%P%x09%s", "refs/stash", "--"]].concat();
    let is_from_worktree = |line: &str| {
        let (parents, subject) = line.split_once('\t')?;
        let (branch, _) = subject.strip_prefix("WIP on ").or(subject.strip_prefix("On "))?.split_once(':')?;
        let is_detached_here = branch == "(no branch)" && history.commits.contains(parents.split(' ').next()?);
        Some(is_detached_here || history.branches.contains(branch))
    };
    let output = repository.git(&query).read_text()?;
    let entries = output.lines().enumerate().filter(|(_, line)| is_from_worktree(line) == Some(true));
    Ok(entries.map(|(index, _)| format!("stash@{{{index}}}")).collect())
}

/// The commits in the output of `rev-list --parents` that are no other's parent.
fn find_tips(output: &str) -> Vec<&str> {
    let parents: BTreeSet<_> = output.lines().flat_map(|line| line.split(' ').skip(1)).collect();
    output.lines().filter_map(|line| line.split(' ').next()).filter(|commit| !parents.contains(commit)).collect()
}

/// The submodules and nested repositories that hold commits which none of their remotes has.
pub(super) fn list_nested_repositories(
    runner: &Runner,
    root: &Path,
    git_directory: Option<&Path>,
) -> Vec<NestedRepository> {
    // A submodule's repository is under `modules`, also after its checkout is removed.
    let mut directories: Vec<PathBuf> = git_directory.map(|path| path.join("modules")).into_iter().collect();
    directories.push(root.to_owned());
    let mut repositories = Vec::new();
    while let Some(directory) = directories.pop() {
        if directory.join("HEAD").is_file() && directory.join("objects").is_dir() {
            repositories.extend(inspect_nested_repository(runner, &directory));
            directories.push(directory.join("modules"));
        } else {
            let children = list_directory(&directory).filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()));
            directories.extend(children.map(|child| child.path()));
        }
    }
    repositories.sort_by(|left, right| left.path.cmp(&right.path));
    repositories
}

/// `None` also for a repository that git cannot read.
fn inspect_nested_repository(runner: &Runner, git_directory: &Path) -> Option<NestedRepository> {
    // A submodule's `core.worktree` may name a directory that is gone.
    let git = |arguments: &[&str]| -> GitCommand {
        runner.git(git_directory, arguments).env("GIT_DIR", git_directory).env("GIT_WORK_TREE", git_directory)
    };
    let commits = git(&["rev-list", "--parents", "--all", "--reflog", "--not", "--remotes", "--"]).read_text().ok()?;
    let refs = git(&["for-each-ref", "--format=%(objectname) %(refname:short)", "refs/heads", "refs/stash"])
        .read_text()
        .ok()?;
    let names: BTreeMap<_, _> = refs.lines().filter_map(|line| line.split_once(' ')).collect();
    let get_name = |tip: &str| names.get(tip).copied().unwrap_or(&tip[..SHORT_ID_LENGTH]).to_owned();
    let path = git_directory.parent().filter(|_| git_directory.ends_with(".git")).unwrap_or(git_directory);
    (!commits.is_empty()).then(|| NestedRepository {
        path: path.display().to_string(),
        unpushed_count: commits.lines().count(),
        tips: find_tips(&commits).into_iter().map(get_name).collect(),
    })
}
