//! Commits a worktree's changes in the session's sandbox, since git runs the repository's hooks and filters.

use std::time::Duration;

use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::pull_request::Author;
use threadbound_core::workspace::setup::CommandTarget;

use crate::session::sandboxed_command::{CommandRunner, SandboxedCommand};
use crate::settings::sandbox::SessionLocation;

/// Its inputs are environment variables, so no text is interpreted by the shell.
const SCRIPT: &str = include_str!("commit.sh");

pub(super) async fn commit_changes(
    commands: &CommandRunner,
    session: &SessionKey,
    location: &CommandTarget,
    number: u64,
    subject: String,
    author: Author,
    timeout: Option<Duration>,
) -> Result<(), UserError> {
    let Some(worktree) = &location.worktree else { return Ok(()) };
    let env = [
        ("THREADBOUND_WORKTREE", worktree.path.clone()),
        ("THREADBOUND_BRANCH", worktree.branch.clone()),
        ("THREADBOUND_SUBJECT", subject),
        ("THREADBOUND_AUTHOR_NAME", author.name),
        ("THREADBOUND_AUTHOR_EMAIL", author.email),
        ("THREADBOUND_PREFERS_GIT_CONFIG", if author.prefers_git_config { "1".into() } else { String::new() }),
    ];
    let command = SandboxedCommand {
        session: session.clone(),
        number,
        agent: location.agent.clone(),
        location: SessionLocation::from_target(location),
        script: SCRIPT.into(),
        env: env.map(|(name, value)| (name.to_owned(), value)).into(),
        timeout,
    };
    let outcome = commands.run(command).await?;
    let Some(failure) = outcome.failure else { return Ok(()) };
    let cause = format!("The commit failed: git or one of its hooks {failure}.");
    let fix =
        "Nothing was pushed, and the changes are kept. Ask the agent to correct this, then send the command again.";
    Err(UserError::new(Code::TurnFailed, cause, fix).with_detail(&outcome.output))
}
