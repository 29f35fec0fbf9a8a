//! Reads a session's diff on the node that has its snapshots.

use std::path::Path;
use std::sync::Arc;

use derive_new::new;
use threadbound_core::command::Scope;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{RunId, SessionKey};
use threadbound_core::text;
use threadbound_core::view::SessionSummary;
use threadbound_core::workspace::changes::Changes;
use threadbound_core::workspace::patch::filter_patch;
use threadbound_git::Diff;

use super::query::SessionQueries;
use crate::fleet::{FleetHandle, RpcCall};
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct DiffReader {
    settings: SettingsHandle,
    fleet: FleetHandle,
    queries: Arc<SessionQueries>,
}

impl DiffReader {
    /// Returns `None` if there are no changes. A running turn is included only in [`Scope::Base`].
    pub(crate) async fn get_diff(
        &self,
        key: &SessionKey,
        scope: Scope,
        run: Option<RunId>,
        path: Option<String>,
    ) -> Result<Option<(Changes, String)>, UserError> {
        let diff: Result<Option<(Changes, String)>, UserError> = match self.fleet.find_remote_node(key).await? {
            Some((fleet, node)) => fleet.call(&node, RpcCall::Diff(key.clone(), scope, run)).await?,
            None => self.get_local_diff(key, scope, run).await,
        };
        let (Some(path), Ok(Some((changes, patch)))) = (path, &diff) else { return diff };
        let session = self.queries.get_summary(key.clone()).await?;
        let root = session.profile.checkout.and_then(|checkout| checkout.worktree).map(|worktree| worktree.path);
        let subdirectory = root.and_then(|root| session.cwd.strip_prefix(&root)).unwrap_or_default();
        filter_patch(changes, patch, &path, subdirectory).map(Some)
    }

    pub(super) async fn get_local_diff(
        &self,
        key: &SessionKey,
        scope: Scope,
        run: Option<RunId>,
    ) -> Result<Option<(Changes, String)>, UserError> {
        if let Some(fleet) = self.fleet.get()
            && let Some(home_node) =
                self.queries.get_summary(key.clone()).await?.node.filter(|home_node| home_node != fleet.local_node())
        {
            let cause = format!("This session's files are on node `{home_node}`, which is offline.");
            return Err(UserError::new(Code::BackendUnavailable, cause, "Try again when the node is online."));
        }
        self.read_diff(self.queries.wait_for_jobs(key).await?, scope, run).await
    }

    /// Does not wait for the session's jobs, so one of them may call it.
    pub(super) async fn read_diff(
        &self,
        session: SessionSummary,
        scope: Scope,
        run: Option<RunId>,
    ) -> Result<Option<(Changes, String)>, UserError> {
        let (settings, key, cwd) = (self.settings.get(), &session.key, Path::new(&session.cwd));
        let checkout = session.profile.checkout.ok_or_else(|| {
            let cause = format!(
                "{} is not in a git repository, so its changes are not tracked.",
                text::format_inline_code(&session.cwd)
            );
            UserError::new(Code::UnsupportedControl, cause, "Run `git init` there, and spawn again.")
        })?;
        let redact = |diff: Diff| (diff.changes, settings.redactor.redact(&diff.patch).into_owned());
        if let (Scope::Base, Some(worktree)) = (scope, &checkout.worktree) {
            return Ok(settings.git.get_base_diff(key, worktree).await?.map(redact));
        }
        let run = run.map(|run| run.under(key.as_str()));
        let is_last_edit = |run: &RunId| checkout.edit.as_ref().is_some_and(|edit| edit.run == *run && !edit.undone);
        if let Some(run) = run.filter(|run| scope == Scope::Turn && !is_last_edit(run)) {
            return self.get_earlier_turn_diff(key, run).await.map(redact).map(Some);
        }
        let (before, after) = match (scope, &checkout.first, &checkout.last) {
            (Scope::Session | Scope::Base, Some(first), Some(last)) => (first, last),
            (Scope::Turn, ..) if checkout.edit.is_some() => {
                let changes = &checkout.last_edit(None)?.changes;
                (&changes.before, &changes.after)
            }
            _ => return checkout.snapshot_error.map_or(Ok(None), Err),
        };
        Ok(settings.git.get_diff(key, cwd, before, after).await?.map(redact))
    }

    async fn get_earlier_turn_diff(&self, key: &SessionKey, run: RunId) -> Result<Diff, UserError> {
        let turn = text::format_inline_code(&text::truncate(run.number(), 20));
        let build_error = |cause| UserError::new(Code::InvalidCommand, cause, "`/acp diff session` shows all changes.");
        let changes = self.queries.find_turn_changes(run).await?;
        let changes = changes.ok_or_else(|| build_error(format!("Turn {turn} has no recorded changes.")))?;
        let diff = self.settings.get().git.get_turn_diff(key, changes).await?;
        diff.ok_or_else(|| build_error(format!("The diff of turn {turn} is no longer stored.")))
    }
}
