//! Renders a session's events in a terminal: the answer on stdout, and progress as dim status lines.

use std::collections::HashMap;

use threadbound_gateway::api::wire::NewSession;
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::event::{Approval, ApprovalPayload, Choice, Event, Outcome, PlanStep, Progress, Tool};
use threadbound_gateway::core::id::ApprovalId;
use threadbound_gateway::core::text::{format_inline_code, truncate};
use threadbound_gateway::core::view::render;

use super::output::{Sink, TerminalOutput};
use super::style::Style;

const MAX_TITLE_CHARS: usize = 160;

pub(crate) struct EventRenderer {
    /// Where everything but the answer goes.
    status_sink: Sink,
    turn: TurnState,
    /// A session that fails to start reports the same error for its run and for its close.
    last_error: Option<UserError>,
}

/// What the current turn has printed, so that duplicates are skipped.
#[derive(Default)]
struct TurnState {
    has_answer: bool,
    tools: HashMap<String, Tool>,
    plan: Vec<PlanStep>,
    choices: HashMap<ApprovalId, Vec<Choice>>,
}

impl EventRenderer {
    pub(crate) fn new(status_sink: Sink) -> Self {
        Self { status_sink, turn: TurnState::default(), last_error: None }
    }

    pub(crate) fn status_sink(&self) -> Sink {
        self.status_sink
    }

    /// Skips prompts and approvals: the caller knows whether they are new, and prints them with `print_prompt` and
    /// `print_approval`.
    pub(crate) fn render_event(&mut self, output: &mut TerminalOutput, event: &Event) {
        match event {
            Event::RunStarted => (self.turn, self.last_error) = (TurnState::default(), None),
            Event::Text { text } => {
                self.turn.has_answer |= !text.trim().is_empty();
                output.print_chunk(text);
            }
            Event::Steered { text, requester } => self.print_prompt(output, &format!("{requester}, steering"), text),
            Event::Tool { tool } => self.print_tool(output, tool),
            Event::Plan { steps } => self.print_plan(output, steps),
            Event::ApprovalRequested { approval } => {
                self.turn.choices.insert(approval.id.clone(), approval.choices.clone());
            }
            Event::ApprovalResolved { id, choice, resolved_by: requester, text: reply_text } => {
                let choices = self.turn.choices.remove(id).unwrap_or_default();
                let requester = requester.as_ref().map(|requester| format!(" ({requester})")).unwrap_or_default();
                // `choices` is empty if the request preceded the first rendered event.
                let fallback_label =
                    reply_text.as_deref().unwrap_or(if choice.is_some() { "Answered" } else { "Not approved" });
                let decision =
                    choice.and_then(|index| choices.get(index)).map_or(fallback_label, |choice| &choice.label);
                self.print_status(output, &format!("→ {}{requester}", to_single_line(decision)));
            }
            Event::RunEnded { outcome: Outcome::Completed, .. } if self.turn.has_answer => output.end_line(),
            Event::RunEnded { outcome: Outcome::Completed, .. } => {
                self.print_status(output, "The agent finished with no output.")
            }
            Event::RunEnded { outcome: Outcome::Cancelled, .. } => self.print_status(output, "Cancelled."),
            Event::RunEnded { outcome: Outcome::Failed { error }, .. } | Event::Closed { error: Some(error) } => {
                if self.last_error.replace(error.clone()).as_ref() != Some(error) {
                    output.print_error(self.status_sink, error);
                }
            }
            Event::Notice { text, .. } => output.print_markdown(self.status_sink, Style::Yellow, text),
            Event::FilesChanged { changes } => output.print_markdown(
                self.status_sink,
                Style::Dim,
                &format!("Changed {}", render::format_changes(changes)),
            ),
            Event::File { path, .. } => {
                self.print_status(output, &format!("The agent sent the file {}", to_single_line(path)))
            }
            Event::Spawned { .. }
            | Event::OptionChanged { .. }
            | Event::RunEdited { .. }
            | Event::Bound { .. }
            | Event::Unbound
            | Event::AgentReady
            | Event::AgentEnded
            | Event::RunQueued { .. }
            | Event::Thought { .. }
            | Event::SubagentText { .. }
            | Event::Usage { .. }
            | Event::Reset
            | Event::AgentSwitched { .. }
            | Event::SwitchFailed { .. }
            | Event::Rewound { .. }
            | Event::Forked { .. }
            | Event::Closed { error: None } => {}
        }
    }

    pub(crate) fn print_prompt(&self, output: &mut TerminalOutput, requester: &str, text: &str) {
        output.print_line(
            self.status_sink,
            Style::Bold,
            &format!("{requester}> {}", text.trim_end().replace('\n', "\n  ")),
        );
    }

    /// Prints the full payload, behind a margin so that it cannot be mistaken for the choices.
    pub(crate) fn print_approval(&self, output: &mut TerminalOutput, approval: &Approval) {
        if approval.hint.is_some() {
            return output.print_line(
                self.status_sink,
                Style::Yellow,
                &format!("? {}", approval.title.replace('\n', "\n  ")),
            );
        }
        let is_repeated = approval.payload.as_ref().is_some_and(|payload| payload.repeats_title(&approval.title));
        let title = if is_repeated { "Approval needed".into() } else { to_single_line(&approval.title) };
        output.print_line(self.status_sink, Style::Yellow, &format!("? {title}"));
        let Some(payload) = &approval.payload else {
            return self.print_status(output, "  The agent provided no details of this action.");
        };
        for line in payload.text().lines() {
            let style = match (payload, line.as_bytes()) {
                (ApprovalPayload::Diff(_), [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..]) => Style::Bold,
                (ApprovalPayload::Diff(_), [b'+', ..]) => Style::Green,
                (ApprovalPayload::Diff(_), [b'-', ..]) => Style::Red,
                (ApprovalPayload::Diff(_), [b'@', ..]) => Style::Cyan,
                (ApprovalPayload::Command(_), _) => Style::Bold,
                _ => Style::Plain,
            };
            output.print_line(self.status_sink, style, &format!("  │ {line}"));
        }
    }

    pub(crate) fn print_choices(&self, output: &mut TerminalOutput, approval: &Approval) {
        for (number, choice) in (1..).zip(&approval.choices) {
            output.print_line(
                self.status_sink,
                Style::Plain,
                &format!("  {number}. {}", to_single_line(&choice.label)),
            );
        }
        if let Some(hint) = &approval.hint {
            output.print_markdown(self.status_sink, Style::Dim, hint);
        } else if let Some(warning) =
            Choice::describe_persistence(approval.choices.iter()).filter(|_| !approval.is_for_host())
        {
            output.print_line(self.status_sink, Style::Dim, warning);
        }
    }

    /// Warns if no directory was requested and the new session's `cwd` differs from the caller's.
    pub(crate) fn warn_if_cwd_differs(&self, output: &mut TerminalOutput, request: &NewSession, cwd: &str) {
        if request.cwd.is_none()
            && request.project.is_none()
            && request.worktree.is_none()
            && request.caller_cwd.as_deref() != Some(cwd)
        {
            let note = format!(
                "The agent works in {}, because the current directory is not under `acp.workspaceRoots`.",
                format_inline_code(cwd)
            );
            output.print_markdown(self.status_sink, Style::Yellow, &note);
        }
    }

    pub(crate) fn print_status(&self, output: &mut TerminalOutput, text: &str) {
        output.print_line(self.status_sink, Style::Dim, text);
    }

    fn print_tool(&mut self, output: &mut TerminalOutput, tool: &Tool) {
        let format_tool = |tool: &Tool| match tool.status {
            Progress::Failed => format!("✗ {}", to_single_line(&tool.title)),
            _ => format!("• {}", to_single_line(&tool.title)),
        };
        if self
            .turn
            .tools
            .insert(tool.id.clone(), tool.clone())
            .is_none_or(|previous| format_tool(&previous) != format_tool(tool))
        {
            self.print_status(output, &format_tool(tool));
        }
    }

    fn print_plan(&mut self, output: &mut TerminalOutput, steps: &[PlanStep]) {
        for (_, step) in steps.iter().enumerate().filter(|(index, step)| self.turn.plan.get(*index) != Some(step)) {
            let marker = match step.status {
                Progress::Pending => ' ',
                Progress::InProgress => '>',
                Progress::Completed => 'x',
                Progress::Failed => '!',
            };
            self.print_status(output, &format!("[{marker}] {}", to_single_line(&step.text)));
        }
        self.turn.plan = steps.to_vec();
    }
}

fn to_single_line(text: &str) -> String {
    truncate(text.trim(), MAX_TITLE_CHARS).replace('\n', " ")
}
