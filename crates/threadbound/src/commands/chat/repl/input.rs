//! Translates an input line or a Ctrl-C into gateway requests.

use std::ops::ControlFlow::{self, Break, Continue};

use rustix::process::Signal;
use threadbound_gateway::api::wire::{CancelBody, TextBody};
use threadbound_gateway::core::agent::form::are_positions_usable;
use threadbound_gateway::core::command::{self, ApprovalDecision, Command, HistoryCommand};
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::event::Event;
use threadbound_gateway::core::id::{RunId, Seq, SessionKey};
use threadbound_gateway::core::view::RequestResult;

use super::{Repl, reattach};
use crate::client::IdempotencyKey;
use crate::commands::chat::attached_session::{AttachedSession, Phase};
use crate::commands::chat::line_reader::ReadRequest;
use crate::commands::chat::used_sessions::ExitAction;
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style};

impl Repl<'_> {
    pub(super) async fn handle_line(
        &mut self,
        read_request: Option<ReadRequest>,
        line: &str,
    ) -> Result<ControlFlow<()>, Exit> {
        let word = line.trim().to_lowercase();
        let approval = self.attached.shown_approval();
        let decision = match word.as_str() {
            "" => return Ok(Continue(())),
            "/exit" | "/quit" => return Ok(Break(())),
            number => command::parse_typed_decision(line)
                .or_else(|| number.trim_end_matches('.').parse().ok().map(ApprovalDecision::Choose)),
        };
        let parsed = command::parse(line);
        let is_offered = |decision: &ApprovalDecision| match (decision, approval) {
            (ApprovalDecision::Choose(number), Some(approval)) => (1..=approval.choices.len()).contains(number),
            _ => true,
        };
        let accepts_text = approval.is_some_and(|approval| approval.hint.is_some()) && matches!(parsed, Ok(None));
        let decision = match decision.filter(is_offered) {
            Some(ApprovalDecision::Allow | ApprovalDecision::Deny | ApprovalDecision::DenyWithReason(_)) | None
                if accepts_text =>
            {
                Some(ApprovalDecision::Text(line.trim().into()))
            }
            // For a question with no options, or with numbers as options, a number is the text of the answer.
            _ if accepts_text
                && approval.is_some_and(|approval| {
                    approval.choices.len() == 1
                        || !are_positions_usable(approval.choices.iter().map(|choice| choice.label.as_str()))
                }) =>
            {
                Some(ApprovalDecision::Text(line.trim().into()))
            }
            decision => decision,
        };
        let result = match (approval, decision) {
            (Some(approval), Some(decision)) => match self.client.resolve_approval(&approval.id, decision).await {
                Ok(_) => self.catch_up().await.map(drop),
                Err(error) => Err(error),
            },
            (Some(_), None) if matches!(parsed, Ok(None)) => {
                self.print_status(
                    Style::Yellow,
                    "Answer with a number from the list, `y` or `n`. Ctrl-C cancels the turn.",
                );
                Ok(())
            }
            (None, Some(_)) if read_request == Some(ReadRequest::Choice) => {
                self.print_status(Style::Dim, "That request is no longer pending.");
                Ok(())
            }
            _ => self.send_line(line, parsed.ok().flatten()).await,
        };
        if let Err(error) = result {
            self.output.print_error(self.view.status_sink(), &error);
            self.script_exit = Some(Exit::Failed);
        }
        Ok(Continue(()))
    }

    async fn send_line(&mut self, line: &str, command: Option<Command>) -> Result<(), UserError> {
        let text = TextBody { text: line.to_owned() };
        let RequestResult { session, run, after, text } = self
            .client
            .post_session_action(self.attached.key.as_str(), "messages", &text, IdempotencyKey::generate())
            .await?;
        if let Some(run) = &run
            && self.is_run_queued_after(run, after).await?
        {
            self.used_sessions.add_started_run(run.clone());
        }
        let Some(command) = command else {
            if let Some(run) = run {
                self.attached.follow_run(run);
            }
            return Ok(());
        };
        // The reply only acknowledges the request. The undo can still be refused.
        if matches!(command, Command::Undo { .. } | Command::History { command: HistoryCommand::Rewind(_), .. })
            && !self.line_reader.is_interactive()
        {
            self.attached.pending_undo_after = Some(after);
            return Ok(());
        }
        self.output.print_markdown(Sink::Stdout, Style::Plain, &text);
        match (command, session.filter(|named_session| *named_session != self.attached.key)) {
            (Command::Spawn(_) | Command::Focus { .. }, Some(key)) => self.switch_session(key, run, after).await,
            _ => {
                let session = self.catch_up().await?;
                match run.filter(|run| run.session() == session.key) {
                    Some(run) if session.active_run.as_ref() == Some(&run) || session.queued > 0 => {
                        self.attached.follow_run(run)
                    }
                    Some(ended_run) => self.attached.add_own_run(ended_run),
                    None => {}
                }
                Ok(())
            }
        }
    }

    /// Returns `false` if the request that followed `after` only acted on an existing `run`, as an approval does.
    async fn is_run_queued_after(&self, run: &RunId, after: Seq) -> Result<bool, UserError> {
        if after == Seq::default() {
            return Ok(true);
        }
        let page = self.client.list_events(&run.session(), after).await?;
        Ok(page
            .events
            .iter()
            .any(|record| record.run.as_ref() == Some(run) && matches!(record.event, Event::RunQueued { .. })))
    }

    async fn switch_session(&mut self, key: SessionKey, run: Option<RunId>, after: Seq) -> Result<(), UserError> {
        self.previous_session = Some(self.attached.key.clone());
        self.attached = if after == Seq::default() {
            self.used_sessions.register(&key, ExitAction::Close);
            AttachedSession::from_new_session(self.client, key, run)
        } else {
            reattach(self.client, &self.line_reader, &mut self.used_sessions, key.as_str()).await?
        };
        Ok(())
    }

    pub(super) async fn handle_interrupt(&mut self) -> Result<ControlFlow<()>, Exit> {
        let run = match &self.attached.phase {
            Phase::Starting(_) => return Err(Exit::Signal(Signal::INT)),
            Phase::Following(run) => Some(run.clone()),
            Phase::Idle if self.attached.shown_approval().is_some() => None,
            Phase::Idle | Phase::Closed => return Ok(Continue(())),
        };
        if let Err(error) = self
            .client
            .post_session_action(self.attached.key.as_str(), "cancel", &CancelBody { run }, IdempotencyKey::generate())
            .await
        {
            self.output.print_error(self.view.status_sink(), &error);
        }
        self.catch_up().await?;
        Ok(Continue(()))
    }
}
