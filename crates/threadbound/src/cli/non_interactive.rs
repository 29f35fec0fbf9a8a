//! Handles a run without an interactive user.

use std::time::Duration;

use threadbound_gateway::core::command::ApprovalDecision;
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::event::{Approval, ChoiceKind};

use crate::cli::args::ApproveArgs;
use crate::client::Client;
use crate::terminal::{EventRenderer, Style, TerminalOutput};

/// Some agents send their final text just after ending the turn.
pub(crate) const LATE_TEXT_TIMEOUT: Duration = Duration::from_millis(100);

/// Denies, unless `--approve` was given and the agent offers to allow just this once. It never allows a host.
pub(crate) async fn resolve_approval(
    client: &Client,
    view: &EventRenderer,
    output: &mut TerminalOutput,
    approval: &Approval,
    approve_args: ApproveArgs,
) -> Result<(), UserError> {
    view.print_approval(output, approval);
    let denial_reason = if approval.hint.is_some() {
        Some("Not answered, because the command is not interactive.")
    } else if approval.is_for_host() {
        Some("Denied, because the command is not interactive. Add the host to `acp.sandbox.allowedHosts` to allow it.")
    } else if !approve_args.approve {
        Some("Denied, because the command is not interactive. Pass `--approve` to allow the agent's requests.")
    } else if !approval.choices.iter().any(|choice| choice.kind == ChoiceKind::AllowOnce) {
        Some("Denied: `--approve` only allows once, and the agent offers no such choice.")
    } else {
        None
    };
    match client
        .resolve_approval(
            &approval.id,
            if denial_reason.is_some() { ApprovalDecision::Deny } else { ApprovalDecision::Allow },
        )
        .await
    {
        Ok(_) => output.print_markdown(view.status_sink(), Style::Yellow, denial_reason.unwrap_or_default()),
        // Another client resolved it first, and an event will report that.
        Err(error) if error.code == Code::ApprovalExpired => {}
        Err(error) => return Err(error),
    }
    Ok(())
}
