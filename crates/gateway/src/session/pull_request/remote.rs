//! The forge and the git access that one operation uses.

use std::sync::Arc;

use threadbound_core::error::UserError;
use threadbound_core::forge::{ForgeError, ForgeErrorKind, PullRequest};
use threadbound_core::id::SessionKey;
use threadbound_core::pull_request::Target;
use threadbound_core::workspace::changes::Worktree;
use threadbound_forge::Forge;

use crate::settings::Settings;
use crate::settings::branches::{Branches, SessionBranch};

pub(super) struct Remote<'a> {
    pub(super) forge: Arc<dyn Forge>,
    pub(super) branches: Arc<dyn Branches>,
    pub(super) branch: SessionBranch<'a>,
}

impl<'a> Remote<'a> {
    pub(super) async fn open(
        settings: &Settings,
        session: &'a SessionKey,
        worktree: Option<&'a Worktree>,
        target: &'a Target,
    ) -> Result<Self, UserError> {
        let forge = settings.get_forge(&target.forge).await?;
        let remote = forge.endpoint().build_git_remote(&target.repository);
        Ok(Self {
            forge,
            branches: settings.branches.clone(),
            branch: SessionBranch { session, worktree, target, remote },
        })
    }

    /// Returns `None` if the pull request was deleted. A token that has lost its access gets an error instead.
    pub(super) async fn find_pull_request(&self, number: u64) -> Result<Option<PullRequest>, ForgeError> {
        let repository = &self.branch.target.repository;
        match self.forge.get_pull_request(repository, number).await {
            Err(error) if error.kind == ForgeErrorKind::NotFound => {
                self.forge.get_repository(repository).await.map(|_| None)
            }
            result => result.map(Some),
        }
    }
}
