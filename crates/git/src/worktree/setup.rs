//! The steps before and after the commands that set up a worktree. The caller runs those, in the sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use threadbound_core::error::UserError;
use threadbound_core::workspace::setup::CommandOutcome;

use super::copy::{copy_files, list_matching_files};
use super::record::{Phase, WorktreeRecord};
use super::uncommitted::fingerprint_uncommitted_files;
use crate::paths::{is_safe_path, map_io_error, read_metadata, remove_recursively};
use crate::repository::Repository;
use crate::runner::Runner;

const HOOKS_KEY: &str = "core.hookspath";
/// In the worktree's git directory.
const SCRATCH_CONFIG: &str = "setup.config";

#[derive(Debug, PartialEq)]
pub enum SetupPlan {
    /// Setup has ended, with this outcome.
    Finished(CommandOutcome),
    Pending {
        /// A shell script that applies the repository's own filters. It must succeed before the setup command runs.
        filter_script: Option<String>,
        /// The sandbox makes this read-only, but a hook installer such as husky writes to it.
        hooks_directory: Option<PathBuf>,
        /// A value for `GIT_CONFIG`. The repository's config is read-only too, and such an installer runs `git config`.
        scratch_config: PathBuf,
    },
}

pub(crate) fn plan_setup(runner: &Runner) -> Result<SetupPlan, UserError> {
    let Some(record) = WorktreeRecord::read(runner) else {
        return Ok(SetupPlan::Finished(CommandOutcome::from_failure("was interrupted when the session changed nodes")));
    };
    if record.phase != Phase::SettingUp {
        return Ok(SetupPlan::Finished(record.setup_outcome));
    }
    let checkout = Repository::find(runner, Path::new(&record.created.worktree.path))?;
    let scratch_config = checkout.git_directory.join(SCRATCH_CONFIG);
    if scratch_config.symlink_metadata().is_err() {
        let config = checkout.common_directory.join("config");
        fs::copy(&config, &scratch_config).map_err(map_io_error(&config))?;
    }
    let is_directory =
        |path: &String| read_metadata(&checkout.root, path.as_bytes()).is_some_and(|entry| entry.is_dir());
    Ok(SetupPlan::Pending {
        filter_script: (!record.pending_filters.is_empty()).then(|| build_filter_script(&record.pending_filters)),
        hooks_directory: get_hooks_path(&checkout).filter(is_directory).map(|path| checkout.root.join(path)),
        scratch_config,
    })
}

/// The names in `drivers` need no quoting. Git rewrites only a file that is missing or changed.
fn build_filter_script(drivers: &[String]) -> String {
    let pathspecs: String = drivers.iter().map(|driver| format!(" ':(attr:filter={driver})'")).collect();
    let options: String = drivers.iter().map(|driver| format!(" -c filter.{driver}.required=true")).collect();
    format!(
        "cd \"$(git rev-parse --show-toplevel)\" && git ls-files -z --{pathspecs} | xargs -0 rm -f -- && \
         git -c core.hooksPath=/dev/null{options} checkout --quiet --{pathspecs}"
    )
}

pub(crate) fn finish_filters(runner: &Runner) -> Result<(), UserError> {
    let Some(record) = WorktreeRecord::read(runner) else { return Ok(()) };
    WorktreeRecord { pending_filters: Vec::new(), ..record }.save(runner)
}

/// Installs the hooks that setup did not, and records the files that exist now. Does nothing if setup has ended before.
pub(crate) fn finish_setup(runner: &Runner, outcome: CommandOutcome) -> Result<(), UserError> {
    let Some(mut record) = WorktreeRecord::read(runner).filter(|record| record.phase == Phase::SettingUp) else {
        return Ok(());
    };
    let worktree = &record.created.worktree;
    let checkout = Repository::find(runner, Path::new(&worktree.path))?;
    if !worktree.source.is_untrusted {
        if record.is_managed_clone && get_hooks_path(&checkout).is_none() {
            adopt_hooks_path(&checkout)?;
        }
        copy_hooks(&checkout, Path::new(&worktree.repository))?;
    }
    remove_recursively(&checkout.git_directory.join(SCRATCH_CONFIG))?;
    let head = checkout.resolve_revision("HEAD")?.unwrap_or_else(|| worktree.base.clone());
    record.setup_files = fingerprint_uncommitted_files(&checkout, &head)?;
    if outcome.failure.is_some() {
        record.inputs.clear();
    }
    (record.phase, record.setup_outcome, record.created.needs_setup) = (Phase::Ready, outcome, false);
    record.save(runner)
}

/// `core.hooksPath`, if it is inside the checkout.
pub(super) fn get_hooks_path(checkout: &Repository) -> Option<String> {
    normalize_hooks_path(&checkout.get_config_value(HOOKS_KEY)?)
}

fn normalize_hooks_path(path: &str) -> Option<String> {
    let path = path.trim_start_matches("./").trim_end_matches('/');
    (is_safe_path(path.as_bytes()) && !path.starts_with('~')).then(|| path.into())
}

/// Nobody runs the installer in a clone that the gateway made, so the value that it wrote during setup is kept.
fn adopt_hooks_path(checkout: &Repository) -> Result<(), UserError> {
    let scratch_config = checkout.git_directory.join(SCRATCH_CONFIG);
    if !scratch_config.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return Ok(());
    }
    let query = checkout.git(&["config", "--no-includes", "--file"]).arg(scratch_config).arg(HOOKS_KEY);
    let path = query.read_text().ok().and_then(|path| normalize_hooks_path(&path));
    path.map_or(Ok(()), |path| checkout.git(&["config", "--local", "--", HOOKS_KEY, &path]).run())
}

/// Git silently skips the hooks in a directory that is ignored, and so missing from a worktree.
fn copy_hooks(checkout: &Repository, repository: &Path) -> Result<(), UserError> {
    let Some(hooks_path) = get_hooks_path(checkout) else { return Ok(()) };
    let source = Repository::find(checkout.runner, repository)?;
    let paths = list_matching_files(&source, &[format!("/{hooks_path}/")])?;
    // A hook that is neither tracked nor ignored is the user's uncommitted work.
    copy_files(&source, checkout, &paths).map(drop)
}
