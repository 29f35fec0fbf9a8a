//! Reads the issue or the pull request that a spawn names, and applies it to that spawn.

use std::path::Path;
use std::sync::Arc;

use threadbound_core::command::Spawn;
use threadbound_core::error::{Code, UserError};
use threadbound_core::forge::{ForgeErrorKind, PullRequestState};
use threadbound_core::plan::source_reference::SourceReference;
use threadbound_core::plan::spawn::SpawnOptions;
use threadbound_core::pull_request::{ForgeSource, Target, Watch, find_forge_name};
use threadbound_core::workspace::source::is_valid_branch_name;

use crate::common::forge_access::look_up_authors;
use crate::settings::Settings;
use crate::settings::sandbox::SessionLocation;

/// Also returns the spawn of `options` with its worktree's parameters. `cwd` is in the project's repository.
pub(super) async fn resolve_source(
    settings: &Arc<Settings>,
    reference: &SourceReference,
    options: &SpawnOptions,
    cwd: &str,
) -> Result<(Spawn, ForgeSource), UserError> {
    let location = SessionLocation::new(cwd, None, options.project_name().map(str::to_owned));
    let (project, mut spawn) = (settings.find_project_name(location).await, options.spawn().clone());
    let (project, directory) = (project.as_deref(), Path::new(cwd));
    let forge_name = find_forge_name(&settings.acp, project)?;
    let remote = find_remote(settings, project, directory).await?;
    let repository = settings.find_forge_repository(forge_name, directory, &remote).await?;
    reference.check_repository(&repository)?;
    let (forge, number) = (settings.get_forge(forge_name).await?, reference.number);
    let issue = match forge.get_issue(&repository, number).await {
        Err(error) if error.kind == ForgeErrorKind::NotFound => {
            forge.get_repository(&repository).await?;
            let cause = format!("`{repository}` has no issue or pull request #{number}.");
            return Err(UserError::new(Code::InvalidCommand, cause, "Check the number and the project."));
        }
        result => result?,
    };
    if issue.is_pull_request != reference.is_pull_request {
        let (kind, flag) = if issue.is_pull_request { ("a pull request", "pr") } else { ("an issue", "issue") };
        let cause = format!("#{number} of `{repository}` is {kind}.");
        return Err(UserError::new(Code::InvalidCommand, cause, format!("Use `--{flag} {number}`.")));
    }
    let comments = match issue.is_pull_request {
        true => forge.list_comments(&repository, number).await?,
        false => forge.list_issue_comments(&repository, number).await?,
    };
    let trusted_authors =
        look_up_authors(&*forge, &repository, &Watch::default().list_new_comments(&comments)).await?.trusted;
    if !issue.is_pull_request {
        let source = ForgeSource::from_issue(&issue, &comments, &trusted_authors, &settings.redactor);
        spawn.start.topic = Some(format!("issue {number} {}", source.title));
        spawn.prompt = spawn.prompt.take().or_else(|| source.format_default_prompt());
        spawn.worktree = spawn.worktree.or(Some(settings.branches.uses_worktrees()));
        return Ok((spawn, source));
    }

    let pull_request = forge.get_pull_request(&repository, number).await?;
    if pull_request.state != PullRequestState::Open {
        let cause = format!("Pull request #{number} of `{repository}` is not open.");
        return Err(UserError::new(Code::InvalidCommand, cause, "Reopen it on the forge, or spawn without `--pr`."));
    }
    if ![&pull_request.head_branch, &pull_request.base_branch].into_iter().all(|name| is_valid_branch_name(name)) {
        let cause = format!("A branch of pull request #{number} has a name that git cannot use safely.");
        return Err(UserError::new(Code::InvalidCommand, cause, "Rename that branch on the forge."));
    }
    let target = Target {
        forge: forge_name.into(),
        is_fork: pull_request.is_from_fork(&repository),
        repository,
        remote,
        branch: pull_request.head_branch.clone(),
        base_branch: pull_request.base_branch.clone(),
        owns_branch: false,
    };
    if settings.branches.uses_worktrees() {
        (spawn.worktree, spawn.base) = (Some(true), Some(target.format_tracking_branch(&target.base_branch)));
        (spawn.start.head_ref, spawn.start.is_untrusted) = (Some(format!("refs/pull/{number}/head")), target.is_fork);
    }
    let source = ForgeSource::from_pull_request(&pull_request, target, &comments, &trusted_authors, &settings.redactor);
    spawn.start.topic = Some(format!("pr {number} {}", source.title));
    Ok((spawn, source))
}

/// The remote of the project's `baseBranch`, or else `origin`.
async fn find_remote(settings: &Settings, project: Option<&str>, directory: &Path) -> Result<String, UserError> {
    let base_branch = project.and_then(|name| settings.acp.projects.get(name)?.base_branch.as_deref());
    match base_branch.and_then(|base_branch| base_branch.split_once('/')) {
        Some((name, _)) if settings.branches.read_remote_url(directory, name).await?.is_some() => Ok(name.into()),
        _ => Ok("origin".into()),
    }
}
