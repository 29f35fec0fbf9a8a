//! The steps around a push: finding its target, and opening or updating the pull request.

use std::path::Path;

use threadbound_core::error::{Code, UserError};
use threadbound_core::forge::{ForgeErrorKind, NewPullRequest, Permission, PullRequestUpdate};
use threadbound_core::id::{Seq, SessionKey};
use threadbound_core::pull_request::{
    History, OperationError, OperationResult, Record, Target, find_forge_name, replace_record,
};
use threadbound_core::text::format_inline_code;
use threadbound_core::workspace::setup::CommandTarget;
use threadbound_store::Store;
use threadbound_store::tables::{events, history};

use super::remote::Remote;
use crate::settings::Settings;
use crate::settings::branches::require_worktree;

const MAX_ANSWER_BYTES: usize = 3000;

/// Fails before anything is committed if the token cannot push.
pub(super) async fn prepare(
    store: &Store,
    settings: &Settings,
    session: &SessionKey,
    location: &CommandTarget,
    known_target: Option<Target>,
) -> Result<OperationResult, OperationError> {
    let is_first_push = known_target.is_none();
    let mut target = match known_target {
        Some(target) => target,
        None => plan_target(settings, location).await?,
    };
    let info = settings.get_forge(&target.forge).await?.get_repository(&target.repository).await?;
    target.repository = info.repository;
    if info.permission < Permission::Write {
        let Target { forge, repository, .. } = &target;
        let cause = format!("The token of the forge `{forge}` cannot push to `{repository}`.");
        let fix = "Give the token's user write access, then send the command again. The changes are kept.";
        return Err(UserError::new(Code::ForgeFailed, cause, fix).into());
    }
    let remote = Remote::open(settings, session, location.worktree.as_ref(), &target).await?;
    // The base may be local, or a tag.
    let lacks_base = target.base_branch.is_empty()
        || target.base_branch == target.branch
        || (is_first_push && remote.branches.fetch(&remote.branch, &target.base_branch).await?.is_none());
    if target.branch == info.default_branch {
        let cause = format!("The gateway does not push to the default branch {}.", format_inline_code(&target.branch));
        let fix = "Spawn a session on another branch. `/acp diff session` shows this session's changes.";
        return Err(UserError::new(Code::PolicyRejected, cause, fix).into());
    }
    let remote_head = remote.branches.fetch(&remote.branch, &target.branch).await?;
    drop(remote);
    target.owns_branch |= remote_head.is_none();
    if lacks_base {
        target.base_branch = info.default_branch;
    }
    let default_title = read_history(store, session).await?.derive_title(&target.branch, session, info.is_public);
    Ok(OperationResult::Prepared { target, remote_head, default_title })
}

async fn plan_target(settings: &Settings, location: &CommandTarget) -> Result<Target, UserError> {
    let worktree = require_worktree(location.worktree.as_ref())?;
    let forge = find_forge_name(&settings.acp, worktree.source.project.as_deref().or(location.project.as_deref()))?;
    let remote = worktree.source.remote.clone().unwrap_or_else(|| "origin".into());
    let base_branch = worktree.source.base_ref.clone().filter(|_| worktree.source.remote.is_some());
    Ok(Target {
        forge: forge.into(),
        repository: settings.find_forge_repository(forge, Path::new(&worktree.repository), &remote).await?,
        remote,
        branch: worktree.branch.clone(),
        base_branch: base_branch.unwrap_or_default(),
        owns_branch: false,
        is_fork: false,
    })
}

pub(super) async fn describe(
    store: &Store,
    remote: &Remote<'_>,
    title: Option<String>,
    summary: &str,
    record: &Record,
    thread_url: Option<String>,
) -> Result<OperationResult, OperationError> {
    let (forge, Target { repository, branch, base_branch, .. }) = (&remote.forge, remote.branch.target);
    let existing = forge.find_pull_request(repository, branch).await?;
    if existing.is_none() && title.is_none() {
        return Ok(OperationResult::Described(None));
    }
    let is_public = forge.get_repository(repository).await?.is_public;
    let record = record.format(&read_history(store, &record.session).await?, thread_url.as_deref(), is_public);
    let pull_request = match existing {
        Some(pull_request) => {
            let body = replace_record(&pull_request.body, &record);
            if body != pull_request.body {
                let update = PullRequestUpdate { title: None, body: Some(body) };
                forge.update_pull_request(repository, pull_request.number, &update).await?;
            }
            pull_request
        }
        None => {
            let request = NewPullRequest {
                title: title.unwrap_or_default(),
                body: replace_record(summary, &record),
                head_branch: branch.clone(),
                base_branch: base_branch.clone(),
                is_draft: true,
            };
            // The request of a killed gateway may have arrived after the lookup. The next attempt finds its result.
            forge.create_pull_request(repository, &request).await.map_err(|error| match error.kind {
                ForgeErrorKind::AlreadyExists => OperationError::Transient(error.into(), None),
                _ => error.into(),
            })?
        }
    };
    Ok(OperationResult::Described(Some(Box::new(pull_request))))
}

/// Reads one page per transaction, so that a long session delays no other.
async fn read_history(store: &Store, session: &SessionKey) -> Result<History, OperationError> {
    let (mut state, mut after) = (History::default(), Some(Seq::default()));
    while let Some(seq) = after {
        let session = session.clone();
        let read = store.read(move |tx| {
            let last = history::read_page(tx, &session, seq, &mut state)?;
            if let (None, Some(run)) = (last, state.last_run.clone()) {
                state.last_answer = events::read_answer_tail(tx, &run, MAX_ANSWER_BYTES)?;
            }
            Ok((state, last))
        });
        (state, after) = read.await.map_err(|error| OperationError::Transient(error.into(), None))?;
    }
    Ok(state)
}
