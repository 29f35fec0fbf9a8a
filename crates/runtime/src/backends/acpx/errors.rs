//! User-facing errors and notices of the acpx backend.

use threadbound_core::error::{Code, UserError};
use threadbound_core::id::AgentId;
use threadbound_core::text;

use super::version::OPTIONS_SINCE;
use crate::acpx_driver::JobEnd;

pub(super) const PERMISSION_DENIED_NOTICE: &str = "A permission request was denied, because acpx cannot ask a user for approval. \
    To approve all requests, set `acp.backends.acpx.permissions` to `approve-all`. To be asked for approval, set `acp.backend` to `native`.";

pub(super) const CONTEXT_LOST_NOTICE: &str =
    "acpx could not resume the agent's session and started a new one, so the earlier context is lost.";

pub(super) fn program_missing_error(command: &str) -> UserError {
    let cause =
        format!("The backend `acpx` needs the program {}, which was not found.", text::format_inline_code(command));
    let fix = "Install it with `npm install -g acpx`, set `acp.backends.acpx.command` to its full path, or set \
        `acp.backend` to `native`.";
    UserError::new(Code::BackendMissing, cause, fix)
}

/// For a call that ended without printing an error.
pub(super) fn no_output_error(job_end: &JobEnd) -> UserError {
    let description = match job_end {
        JobEnd::Forbidden(problem) => {
            let cause = format!("Nothing was run, because the file `.acpxrc.json` in the working directory {problem}.");
            let fix = "Fix or remove the file. Put your own settings in `~/.acpx/config.json`.";
            return UserError::new(Code::PolicyRejected, cause, fix);
        }
        JobEnd::SpawnFailed(reason) => format!("could not be started ({reason})"),
        JobEnd::Exited(Some(code)) => format!("exited with code {code} and printed no result"),
        JobEnd::Exited(None) => "was killed by a signal".into(),
    };
    let fix = "Check that `acp.backends.acpx.command` runs from a shell, with Node 22 or later on the gateway's PATH.";
    UserError::new(Code::BackendUnavailable, format!("acpx {description}."), fix)
}

pub(super) fn agent_died_error(agent: &AgentId) -> UserError {
    let cause = format!("The turn was interrupted: the agent `{agent}` exited or failed to start.");
    UserError::new(
        Code::TurnFailed,
        cause,
        "The prompt is not rerun, since it may have changed files. Send a message to continue.",
    )
}

pub(super) fn unsupported_option_error(agent: &AgentId, key: &str, value: &str) -> UserError {
    let [major, minor, patch] = OPTIONS_SINCE;
    let cause = format!(
        "acpx cannot set the {key} of the agent `{agent}` to {}, so nothing was run.",
        text::format_inline_code(value)
    );
    let fix = format!(
        "This requires acpx {major}.{minor}.{patch} or later, and an agent that offers this {key} as a session option. \
        Otherwise, set `acp.backend` to `native`."
    );
    UserError::new(Code::UnsupportedControl, cause, fix)
}

/// For an imported option that acpx or the agent rejected with `reason`.
pub(super) fn format_imported_option_notice(key: &str, value: &str, reason: &str) -> String {
    let [key, value, reason] = [key, value, reason].map(|text| text::format_inline_code(&text::truncate(text, 200)));
    format!("The imported option {key} = {value} was rejected, and is removed from this session: {reason}.")
}

pub(super) fn format_imported_options_unsupported_notice() -> String {
    let [major, minor, patch] = OPTIONS_SINCE;
    format!("This session's imported options are not applied: they require acpx {major}.{minor}.{patch} or later.")
}
