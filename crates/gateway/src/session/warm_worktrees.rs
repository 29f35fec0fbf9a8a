//! The worktrees that are kept set up for future sessions, configured by `acp.projects.<id>.warm`.
//!
//! Each is created under the key that its session will get. It outlasts its warm agent and the gateway, and is used
//! again for as long as its base and its setup are current.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;
use std::{fs, io};

use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{AgentId, SessionKey};
use threadbound_core::workspace::changes::Worktree;
use threadbound_core::workspace::setup::CommandTarget;
use threadbound_git::{CreateOptions, PlanOptions};
use threadbound_store::Store;
use threadbound_store::tables::sessions;

use super::project_jobs::ProjectJobRunner;
use super::sandboxed_command::CommandRunner;
use crate::common::tasks::lock;
use crate::settings::Settings;
use crate::settings::handle::SettingsHandle;

/// A session numbers its own commands from 1.
const SETUP_COMMAND_NUMBER: u64 = 0;

pub(crate) struct WarmWorktrees {
    store: Store,
    settings: SettingsHandle,
    /// The keys that a slot of the pool is using.
    claimed_keys: Mutex<BTreeSet<SessionKey>>,
    /// Held while worktrees are chosen or removed.
    selection: tokio::sync::Mutex<()>,
}

impl WarmWorktrees {
    pub(crate) fn new(store: Store, settings: SettingsHandle) -> Self {
        Self { store, settings, claimed_keys: Mutex::default(), selection: tokio::sync::Mutex::default() }
    }

    /// Returns the key of an unused worktree of `project`, or else `new_key`.
    pub(super) async fn claim(&self, project: &str, new_key: SessionKey) -> SessionKey {
        let _guard = self.selection.lock().await;
        let worktrees = self.list_unadopted().await;
        let mut claimed_keys = lock(&self.claimed_keys);
        let is_usable = |(key, worktree): &(SessionKey, Worktree)| {
            worktree.source.project.as_deref() == Some(project) && !claimed_keys.contains(key)
        };
        let key = worktrees.into_iter().find(is_usable).map_or(new_key, |(key, _)| key);
        claimed_keys.insert(key.clone());
        key
    }

    pub(super) fn release(&self, key: &SessionKey) {
        lock(&self.claimed_keys).remove(key);
    }

    pub(super) fn release_all(&self) {
        lock(&self.claimed_keys).clear();
    }

    /// Creates the worktree of `key`, or brings it up to date. `cwd` is the project's directory.
    pub(super) async fn prepare(
        &self,
        key: &SessionKey,
        project: &str,
        cwd: &str,
        agent: &AgentId,
    ) -> Result<CommandTarget, UserError> {
        let (settings, commands) = (self.settings.get(), self.create_command_runner());
        let marker = get_marker_directory(&settings).join(key.as_str());
        settings.check_paths(move |_| create_marker(marker)).await.map_err(|error| {
            let cause = format!("The state directory cannot be written: {error}.");
            UserError::new(Code::BackendUnavailable, cause, "Check its permissions and the free disk space.")
        })?;
        // An earlier gateway may have left its setup running.
        commands.stop_commands(key).await;
        let project = Some(project.to_owned());
        let (worktree, cwd) = settings.plan_worktree(key, cwd, project.clone(), PlanOptions::default()).await?;
        let options = CreateOptions { is_warm: true, ..settings.build_create_options(agent, &worktree).await };
        let command = options.setup_command.clone();
        let created = settings.git.create_worktree(key, &worktree, options).await?;
        let target = CommandTarget { agent: agent.clone(), cwd, worktree: Some(created.worktree), project };
        if created.needs_setup {
            let jobs = ProjectJobRunner::new(self.settings.clone(), commands);
            let outcome = jobs.set_up(key, &target, SETUP_COMMAND_NUMBER, command).await?;
            if let Some(failure) = outcome.failure {
                let cause = format!("its setup command {failure}: {}", outcome.output.trim());
                return Err(UserError::new(Code::SessionInitFailed, cause, "Correct the project's `setupCommand`."));
            }
        }
        Ok(target)
    }

    /// Removes the unused worktrees that exceed their project's `warm`.
    pub(super) async fn remove_surplus(&self) {
        let _guard = self.selection.lock().await;
        let (worktrees, settings) = (self.list_unadopted().await, self.settings.get());
        let claimed_keys = lock(&self.claimed_keys).clone();
        let (claimed, unused): (Vec<_>, Vec<_>) =
            worktrees.into_iter().partition(|(key, _)| claimed_keys.contains(key));
        let mut counts = BTreeMap::<Option<String>, usize>::new();
        for (key, worktree) in claimed.into_iter().chain(unused) {
            let project = settings.get_project(worktree.source.project.as_deref()).filter(|project| project.worktree);
            let count = counts.entry(worktree.source.project.clone()).or_default();
            *count += 1;
            if *count <= project.map_or(0, |project| project.warm) || claimed_keys.contains(&key) {
                continue;
            }
            self.create_command_runner().stop_commands(&key).await;
            let cleanup = settings.git.clean_up_worktree(&key, &worktree).await;
            if let Err(error) = cleanup.and(settings.git.erase_session(&key).await) {
                tracing::warn!(path = worktree.path, %error, "a warm worktree cannot be removed");
            }
        }
    }

    /// This node's warm worktrees whose key no session has. The markers of all others are removed.
    async fn list_unadopted(&self) -> Vec<(SessionKey, Worktree)> {
        let settings = self.settings.get();
        let directory = get_marker_directory(&settings);
        let mut worktrees = Vec::new();
        for key in settings.check_paths(|settings| list_markers(get_marker_directory(settings))).await {
            let stored_key = key.clone();
            let is_adopted = self.store.read(move |tx| Ok(sessions::get_summary(tx, &stored_key)?.is_some())).await;
            let is_claimed = lock(&self.claimed_keys).contains(&key);
            match (is_adopted, settings.git.get_warm_worktree(&key).await) {
                (Ok(false), Some(worktree)) => worktrees.push((key, worktree)),
                (Ok(_), _) if !is_claimed => {
                    let marker = directory.join(key.as_str());
                    let _ = settings.check_paths(move |_| fs::remove_file(marker)).await;
                }
                _ => {}
            }
        }
        worktrees
    }

    fn create_command_runner(&self) -> CommandRunner {
        CommandRunner::new(self.store.clone(), self.settings.clone())
    }
}

/// Holds an empty file for each warm worktree of this node. Other nodes may share the worktrees' directory.
fn get_marker_directory(settings: &Settings) -> PathBuf {
    settings.state_directory.join("warm")
}

fn create_marker(marker: PathBuf) -> io::Result<()> {
    marker.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&marker, ""))
}

fn list_markers(directory: PathBuf) -> Vec<SessionKey> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).map(SessionKey::from).collect()
}
