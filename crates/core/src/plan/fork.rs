//! The rules for a fork: a spawn that takes its thread, directory and options from another session.

use super::spawn::{SpawnContext, build_channel_origin};
use crate::access::policy::session_closed_error;
use crate::agent::profile::{ForkOrigin, MODEL};
use crate::command::{ForkCommand, Spawn};
use crate::error::UserError;
use crate::event::LogPosition;
use crate::request::{Origin, Principal};
use crate::session::{Session, SpawnParams};
use crate::text;
use crate::time::Timestamp;
use crate::workspace::changes::Worktree;
use crate::workspace::source::{StartPoint, WorktreeSource};

/// How much of the original's title the fork's has.
const MAX_NAME_UNITS: usize = 60;

/// The channel that gets the fork's thread. `None` unless `source` has a thread in a channel.
pub fn build_fork_origin(source: &Session, now: Timestamp) -> Option<Origin> {
    let binding = source.binding.as_ref()?;
    binding.destination().filter(|thread| thread.conversation.conversation_id != binding.channel)?;
    Some(build_channel_origin(binding, now))
}

pub fn build_fork_spawn(source: &Session, command: ForkCommand) -> Result<(Spawn, SpawnContext), UserError> {
    if source.is_closed() {
        return Err(session_closed_error(&source.key));
    }
    let is_in_repository = source.profile.checkout.is_some();
    let is_untrusted = get_worktree(source).is_some_and(|worktree| worktree.source.is_untrusted);
    let prompt = command.prompt.filter(|prompt| !prompt.trim().is_empty());
    let topic = prompt.is_none().then(|| format!("fork {}", source.profile.title.as_deref().unwrap_or_default()));
    let spawn = Spawn {
        agent: command.agent.or_else(|| Some(source.spec.agent.to_string())),
        worktree: Some(is_in_repository),
        base: is_in_repository.then(|| "HEAD".into()),
        start: StartPoint { is_untrusted, topic, head_ref: None },
        prompt,
        ..Spawn::default()
    };
    Ok((spawn, SpawnContext { cwd: Some(source.spec.cwd.clone()), parent_link: None }))
}

/// Makes the session of `params` a fork of `source` at `position`. It inherits restrictions as a child session does, and
/// auto-approval only if `requester` is an admin.
pub fn apply_fork(params: &mut SpawnParams, source: &Session, position: LogPosition, requester: &Principal) {
    params.spec.account = params.spec.account.take().or_else(|| source.spec.account.clone());
    let profile = &mut params.profile;
    profile.inherit(&source.profile);
    profile.forked_from = Some(ForkOrigin { position, directory: source.spec.cwd.clone(), agent_session: None });
    if params.spec.agent == source.spec.agent {
        let model = source.profile.options.settings.get_key_value(MODEL);
        profile.options.settings.extend(model.map(|(key, value)| (key.clone(), value.clone())));
        params.permissions = requester.admin.then_some(source.profile.options.permissions);
    }
    // The branch starts at a later commit, but its diff and its pull request have the same base.
    let worktree = profile.checkout.as_mut().and_then(|checkout| checkout.worktree.as_mut());
    if let Some((worktree, original)) = worktree.zip(get_worktree(source)) {
        worktree.base.clone_from(&original.base);
        worktree.source = WorktreeSource { head_ref: None, is_branch_named: false, ..original.source.clone() };
    }
}

/// The title of a fork that has no prompt to be named after.
pub fn format_fork_title(source: &Session) -> String {
    let name = source.profile.title.as_deref().or(source.spec.label.as_deref()).unwrap_or(source.key.as_str());
    format!("Fork of {}", text::truncate(name, MAX_NAME_UNITS))
}

fn get_worktree(session: &Session) -> Option<&Worktree> {
    session.profile.checkout.as_ref()?.worktree.as_ref()
}
