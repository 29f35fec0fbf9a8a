//! Creates a worktree with all that needs no sandbox: its base, branch, files, submodules and copied files.

use std::path::Path;

use threadbound_core::error::UserError;
use threadbound_core::workspace::changes::Worktree;
use threadbound_core::workspace::setup::{CommandOutcome, CreatedWorktree};

use super::base::fetch_base;
use super::checkout::{check_out_files, find_pending_filters};
use super::cleanup::forget_cleanup;
use super::copy::{copy_files, describe_files, list_matching_files, list_patterns};
use super::directory::{check_branch_is_free, is_checked_out, read_git_link, remove_unused_worktree};
use super::record::{Phase, WorktreeRecord};
use super::setup::{finish_setup, get_hooks_path};
use super::submodules::{SubmoduleOptions, check_out_submodules};
use crate::paths::{RelativePath, format_path, read_metadata};
use crate::remote::connection::RemoteCredentials;
use crate::repository::Repository;
use crate::runner::Runner;
use crate::snapshot::{remove_snapshots, save_initial_index};

#[derive(Clone, Default)]
pub struct CreateOptions {
    /// The project's `copyFiles`.
    pub copy_patterns: Vec<String>,
    pub setup_command: Option<String>,
    pub credentials: Option<RemoteCredentials>,
    /// The session's commands run in a sandbox.
    pub is_sandboxed: bool,
    /// The gateway created the repository, from the project's `url`.
    pub is_managed_clone: bool,
    /// The worktree is for a future session.
    pub is_warm: bool,
}

pub(crate) fn create_worktree(
    runner: &Runner,
    worktree: &Worktree,
    options: &CreateOptions,
) -> Result<CreatedWorktree, UserError> {
    let (root, old_record) = (Path::new(&worktree.path), WorktreeRecord::read(runner));
    let is_complete = match old_record.as_ref().map(|record| record.phase) {
        Some(Phase::Creating) => false,
        Some(Phase::Released | Phase::Reopened) => root.exists(),
        _ => is_checked_out(root),
    };
    if is_complete && old_record.as_ref().is_none_or(|record| !record.is_warm) {
        return reuse_worktree(runner, worktree, old_record);
    }
    let repository = Repository::find(runner, Path::new(&worktree.repository))?;
    let patterns =
        if worktree.source.is_untrusted { Vec::new() } else { list_patterns(&repository, &options.copy_patterns) };
    let (copied_paths, created) = runner.join(
        || list_matching_files(&repository, &patterns),
        || resolve_start(&repository, worktree, old_record.as_ref(), options),
    )?;
    let files = describe_files(&repository, &copied_paths);
    let inputs = format!("{} {:?}\n{files}", created.worktree.base, options.setup_command);

    if let Some(warm_record) = old_record.filter(|record| record.is_warm) {
        let warm_branch = warm_record.created.worktree.branch.clone();
        if is_complete && warm_record.phase == Phase::Ready && warm_record.inputs == inputs {
            return adopt_worktree(&repository, warm_record, created, options);
        }
        remove_unused_worktree(Path::new(&warm_record.created.worktree.path))?;
        repository.git(&["update-ref", "-d", &format!("refs/heads/{warm_branch}")]).run()?;
    }
    let CreateOptions { is_warm, is_managed_clone, .. } = *options;
    let record =
        WorktreeRecord { phase: Phase::Creating, created, is_warm, is_managed_clone, inputs, ..Default::default() };
    record.save(runner)?;
    forget_cleanup(runner)?;
    remove_snapshots(runner)?;
    remove_unused_worktree(root)?;
    populate_worktree(&repository, record, &copied_paths, options).inspect_err(|_| drop(remove_unused_worktree(root)))
}

/// The call is a repeat, or a session is reopened in the directory that it left.
fn reuse_worktree(
    runner: &Runner,
    worktree: &Worktree,
    record: Option<WorktreeRecord>,
) -> Result<CreatedWorktree, UserError> {
    let unchanged = CreatedWorktree { worktree: worktree.clone(), ..CreatedWorktree::default() };
    match record {
        Some(record) if record.phase == Phase::Released => {
            WorktreeRecord { phase: Phase::Reopened, created: unchanged.clone(), ..record }.save(runner)?;
            Ok(unchanged)
        }
        Some(record) => Ok(record.created),
        None => {
            let index = read_git_link(Path::new(&worktree.path)).map(|git_directory| git_directory.join("index"));
            index.map_or(Ok(()), |index| save_initial_index(runner, &index)).map(|()| unchanged)
        }
    }
}

/// Fetches the base, unless the branch exists or an interrupted attempt has fetched it.
fn resolve_start(
    repository: &Repository,
    worktree: &Worktree,
    old_record: Option<&WorktreeRecord>,
    options: &CreateOptions,
) -> Result<CreatedWorktree, UserError> {
    let has_branch =
        || repository.resolve_revision(&format!("refs/heads/{}", worktree.branch)).map(|tip| tip.is_some());
    match old_record {
        Some(record) if record.is_warm => {}
        Some(record) if record.phase == Phase::Creating => return Ok(record.created.clone()),
        _ if has_branch()? => return Ok(CreatedWorktree { worktree: worktree.clone(), ..CreatedWorktree::default() }),
        _ => {}
    }
    fetch_base(repository, worktree, options.credentials.as_ref())
}

/// Gives a warm worktree, whose inputs are current, the branch name in `created`.
fn adopt_worktree(
    repository: &Repository,
    mut record: WorktreeRecord,
    mut created: CreatedWorktree,
    options: &CreateOptions,
) -> Result<CreatedWorktree, UserError> {
    let (old_branch, new_branch) = (&record.created.worktree.branch, &created.worktree.branch);
    if old_branch != new_branch && repository.resolve_revision(&format!("refs/heads/{old_branch}"))?.is_some() {
        repository.git(&["branch", "--move", "--", old_branch, new_branch]).run()?;
    }
    if !options.is_warm {
        created.is_adopted = true;
        created.warnings.append(&mut record.created.warnings);
        (record.created, record.is_warm) = (created.clone(), false);
        record.save(repository.runner)?;
    }
    Ok(created)
}

fn populate_worktree(
    repository: &Repository,
    mut record: WorktreeRecord,
    copied_paths: &[RelativePath],
    options: &CreateOptions,
) -> Result<CreatedWorktree, UserError> {
    let (runner, credentials) = (repository.runner, options.credentials.as_ref());
    let CreatedWorktree { worktree: Worktree { path, branch, base, source, .. }, warnings, .. } = &mut record.created;
    let is_fetched = warnings.is_empty() && source.remote.is_some() && source.head_ref.is_none();
    if record.is_warm {
        // The session that adopts it fetches again.
        warnings.clear();
    }
    let (path, branch, base) = (path.as_str(), branch.as_str(), base.as_str());
    repository.remove_ref_lock(&format!("refs/heads/{branch}"));
    if repository.resolve_revision(&format!("refs/heads/{branch}"))?.is_none() {
        repository.git(&["branch", "--no-track", "--", branch, base]).run()?;
    } else {
        check_branch_is_free(repository, branch, Path::new(path))?;
    }
    // Force takes over the registration of a directory that is gone. It never overwrites files.
    repository.git(&["worktree", "add", "--quiet", "--no-checkout", "--force", "--force", "--", path, branch]).run()?;

    let checkout = Repository::find(runner, Path::new(path))?;
    let head = checkout.resolve_revision("HEAD")?.unwrap_or_else(|| base.into());
    warnings.extend(check_out_files(&checkout, &head, source.is_untrusted, credentials)?);
    save_initial_index(runner, &checkout.git_directory.join("index"))?;
    let (pending_filters, filter_warning) = find_pending_filters(&checkout, options.is_sandboxed)?;
    warnings.extend(filter_warning);
    warnings.extend(copy_files(repository, &checkout, copied_paths)?);
    let is_copied = |path: &&RelativePath| read_metadata(&checkout.root, path).is_some();
    record.copied_paths = copied_paths.iter().filter(is_copied).map(|path| format_path(path)).collect();
    let find_gitmodules = |commit: &str| checkout.resolve_revision(&format!("{commit}:.gitmodules"));
    let is_base_trusted = is_fetched && !source.is_untrusted && !source.is_branch_named;
    let trusts_urls = is_base_trusted && (head == base || find_gitmodules(&head)? == find_gitmodules(base)?);
    let (is_untrusted, is_managed_clone) = (source.is_untrusted, options.is_managed_clone);
    let submodule_options = SubmoduleOptions { trusts_urls, is_untrusted, is_managed_clone, credentials };
    warnings.extend(check_out_submodules(&checkout, &head, &submodule_options)?);

    let needs_setup = options.setup_command.is_some() || !pending_filters.is_empty();
    let has_extra_files = !copied_paths.is_empty()
        || checkout.git_directory.join("modules").exists()
        || get_hooks_path(&checkout).is_some();
    record.phase = if needs_setup || has_extra_files { Phase::SettingUp } else { Phase::Ready };
    // If the gateway is killed before `finish_setup`, the repeat leaves that to the setup job.
    (record.created.needs_setup, record.pending_filters) = (record.phase == Phase::SettingUp, pending_filters);
    record.save(runner)?;
    if !needs_setup {
        finish_setup(runner, CommandOutcome::default())?;
    }
    Ok(CreatedWorktree { needs_setup, ..record.created })
}
