//! The chat's event loop: it sends input lines to the gateway and renders events. Signals are handled only between
//! requests, so the chat always knows every session that it has created.

mod input;

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::Signal;
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::event::{Event, EventRecord, UndoOutcome};
use threadbound_gateway::core::id::SessionKey;
use threadbound_gateway::core::text::{escape_markdown, format_inline_code};
use threadbound_gateway::core::view::{SessionState, SessionSummary};
use tokio::time::{Instant, sleep_until, timeout};

use super::attached_session::{AttachedSession, Phase};
use super::line_reader::{InputEvent, LineReader, ReadRequest};
use super::used_sessions::{ExitAction, UsedSessions};
use crate::cli::args::ChatArgs;
use crate::cli::non_interactive::{self, LATE_TEXT_TIMEOUT};
use crate::cli::run_status::RunStatus;
use crate::cli::signals::Signals;
use crate::client::{self, Client, IdempotencyKey};
use crate::terminal::exit::Exit;
use crate::terminal::{EventRenderer, Sink, Style, TerminalOutput};

/// Output that arrives while a line is being edited is batched for this long, since each batch is printed on its own
/// line.
const OUTPUT_BATCH_DELAY: Duration = Duration::from_millis(300);

pub(super) struct Repl<'a> {
    client: &'a Client,
    output: &'a mut TerminalOutput,
    view: EventRenderer,
    line_reader: LineReader,
    signals: Signals,
    args: ChatArgs,
    attached: AttachedSession,
    /// The session before a `/acp spawn`, to return to if the new agent cannot start.
    previous_session: Option<SessionKey>,
    used_sessions: UsedSessions,
    run_status: RunStatus,
    /// The status for a script: that of any failure, or else that of the first run that was not a success.
    script_exit: Option<Exit>,
}

enum Input {
    Signal(Signal),
    Event(EventRecord),
    User(Option<ReadRequest>, InputEvent),
}

impl<'a> Repl<'a> {
    pub(super) async fn start(
        client: &'a Client,
        output: &'a mut TerminalOutput,
        signals: Signals,
        history_path: PathBuf,
        args: ChatArgs,
    ) -> Result<Self, UserError> {
        let line_reader = LineReader::open(history_path)?;
        let view = EventRenderer::new(if line_reader.is_interactive() { Sink::Stdout } else { Sink::Stderr });
        let mut used_sessions = UsedSessions::default();
        let attached = if let Some(session) = &args.session {
            reattach(client, &line_reader, &mut used_sessions, session).await?
        } else {
            let (key, _) = client.spawn_session(&args.start.to_request(), IdempotencyKey::generate()).await?;
            used_sessions.register(&key, ExitAction::Close);
            AttachedSession::from_new_session(client, key, None)
        };
        let (previous_session, run_status, script_exit) = Default::default();
        Ok(Self {
            client,
            output,
            view,
            line_reader,
            signals,
            args,
            attached,
            previous_session,
            used_sessions,
            run_status,
            script_exit,
        })
    }

    pub(super) async fn run(mut self, is_embedded: &AtomicBool) -> Result<(), Exit> {
        let result = self.run_loop().await;
        self.line_reader.restore_terminal();
        let report = self.used_sessions.stop_all(self.client, is_embedded.load(Ordering::Relaxed)).await;
        let stop_result = match report.error {
            Some(error) => Err(error),
            None if result.is_ok() => self.drain_final_events().await,
            None => Ok(()),
        };
        for summary in &report.cleanup_summaries {
            self.print_status(Style::Plain, summary);
        }
        stop_result?;
        let is_interactive = self.line_reader.is_interactive();
        for key in report.resumable_sessions.iter().filter(|_| is_interactive) {
            self.print_status(Style::Dim, &format!("To resume: `threadbound chat --session {key}`"));
        }
        result.and(self.script_exit.filter(|_| !is_interactive).map_or(Ok(()), Err))
    }

    async fn run_loop(&mut self) -> Result<(), Exit> {
        let session = self.client.get_summary(self.attached.key.as_str()).await?;
        if self.line_reader.is_interactive() {
            self.print_greeting(&session);
        }
        if self.args.session.is_none() {
            self.view.warn_if_cwd_differs(self.output, &self.args.start.to_request(), &session.cwd);
        }
        loop {
            if let Some(approval) = self.attached.next_approval_to_show() {
                self.view.print_approval(self.output, approval);
                self.view.print_choices(self.output, approval);
            }
            let flow = match self.next_input().await? {
                Input::Event(stored_event) => self.handle_event(stored_event).await?,
                Input::User(read_request, InputEvent::Line(line)) => self.handle_line(read_request, &line).await?,
                Input::User(Some(ReadRequest::Choice), InputEvent::Interrupt) => self.handle_interrupt().await?,
                Input::User(_, InputEvent::Stop) => self.handle_interrupt().await?,
                Input::User(_, InputEvent::Interrupt) => Continue(()),
                Input::User(_, InputEvent::Eof) => Break(()),
                Input::Signal(Signal::INT) if self.line_reader.is_interactive() => {
                    self.output.note_interrupt();
                    self.handle_interrupt().await?
                }
                Input::Signal(signal) => return Err(Exit::Signal(signal)),
            };
            if flow.is_break() {
                return self.drain_late_text().await;
            }
        }
    }

    fn print_greeting(&mut self, session: &SessionSummary) {
        let (agent, directory) = (escape_markdown(session.agent.as_str()), format_inline_code(&session.cwd));
        self.print_status(Style::Plain, &format!("You are talking to **{agent}** in {directory}."));
        self.print_status(
            Style::Dim,
            "`/acp help` lists the commands. Ctrl-C or `stop` cancels a turn, and Ctrl-D exits.",
        );
    }

    async fn next_input(&mut self) -> Result<Input, Exit> {
        let Self { output, line_reader, signals, attached, .. } = self;
        let input = async {
            if line_reader.active_prompt().is_none() {
                let next_request = attached.next_read_request();
                if next_request == Some(ReadRequest::Message) && line_reader.is_interactive() {
                    output.print_line(Sink::Stdout, Style::Plain, "");
                }
                output.flush().await?;
                if let Some(request) = next_request {
                    line_reader.request_line(request);
                }
            }
            loop {
                let read_request = line_reader.active_prompt();
                let is_turn_running = matches!(attached.phase, Phase::Following(_));
                let flush_at =
                    output.pending_since().filter(|_| read_request.is_some()).map(|since| since + OUTPUT_BATCH_DELAY);
                tokio::select! {
                    biased;
                    input_event = line_reader.next(is_turn_running) => return Ok(Input::User(read_request, input_event?)),
                () = sleep_until(flush_at.unwrap_or_else(Instant::now)), if flush_at.is_some() => {
                    line_reader.print_above(output.take_lines());
                }
                stored_event = attached.events.next(), if attached.phase != Phase::Closed => return Ok(Input::Event(stored_event?)),
                }
            }
        };
        tokio::select! {
            biased;
            signal = signals.next() => Ok(Input::Signal(signal)),
            input = input => input,
        }
    }

    async fn handle_event(&mut self, stored_event: EventRecord) -> Result<ControlFlow<()>, Exit> {
        if self.report_undo_result(&stored_event) {
            self.attached.apply_event(&stored_event);
            return Ok(Continue(()));
        }
        let was_starting = matches!(self.attached.phase, Phase::Starting(_));
        let is_shown = self.render_event(&stored_event);
        let is_interactive = self.line_reader.is_interactive();
        if is_shown && let Some(Err(exit)) = self.run_status.observe_event(&stored_event.event) {
            let exit = exit.treat_cancel_as_failure();
            if self.script_exit.is_none() || matches!(exit, Exit::Failed) {
                self.script_exit = Some(exit);
            }
        }
        match stored_event.event {
            Event::RunQueued { .. } if is_interactive => self.used_sessions.mark_resumable(&self.attached.key),
            Event::ApprovalRequested { approval } if is_shown && is_interactive && !self.args.consent.approve => {
                self.attached.queue_approval(approval);
            }
            Event::ApprovalRequested { approval } if is_shown => {
                non_interactive::resolve_approval(self.client, &self.view, self.output, &approval, self.args.consent)
                    .await?;
            }
            Event::Closed { error: Some(_) } => {
                let previous = self.previous_session.take().filter(|_| is_interactive).ok_or(Exit::Failed)?;
                self.attached =
                    reattach(self.client, &self.line_reader, &mut self.used_sessions, previous.as_str()).await?;
                self.print_status(Style::Dim, &format!("You are back in session `{previous}`."));
            }
            Event::Closed { error: None } if was_starting => return Err(client::session_closed_error().into()),
            Event::Closed { error: None } if is_interactive => return Ok(Break(())),
            _ => {}
        }
        Ok(Continue(()))
    }

    /// Returns `true` if `stored_event` ends the pending undo.
    fn report_undo_result(&mut self, stored_event: &EventRecord) -> bool {
        if self.attached.pending_undo_after.is_none_or(|after| stored_event.seq <= after) {
            return false;
        }
        match &stored_event.event {
            Event::Notice { text, undo: Some(UndoOutcome::Applied) } => {
                self.output.print_markdown(Sink::Stdout, Style::Plain, text);
            }
            Event::Notice { text, undo: Some(UndoOutcome::Failed) } => {
                self.print_status(Style::Yellow, text);
                self.script_exit = Some(Exit::Failed);
            }
            Event::Closed { .. } => {
                self.print_status(Style::Yellow, "The session was closed before the undo reported its result.");
                self.script_exit = Some(Exit::Failed);
            }
            _ => return false,
        }
        self.attached.pending_undo_after = None;
        true
    }

    /// Interactive mode shows all of the session's events; a script sees only its own runs. Returns `true` if the event
    /// was shown.
    fn render_event(&mut self, stored_event: &EventRecord) -> bool {
        let (is_own_run, is_live) = (
            stored_event.run.as_ref().is_some_and(|run| self.attached.owns_run(run)),
            self.attached.is_after_attach(stored_event),
        );
        self.attached.apply_event(stored_event);
        if let (Event::RunEnded { .. }, Some(run)) = (&stored_event.event, &stored_event.run) {
            self.used_sessions.remove_started_run(run);
        }
        if !(is_own_run || is_live && (stored_event.run.is_none() || self.line_reader.is_interactive())) {
            return false;
        }
        match &stored_event.event {
            Event::RunQueued { text, requester } if !(is_own_run && is_live) => {
                self.view.print_prompt(self.output, requester, text)
            }
            event => self.view.render_event(self.output, event),
        }
        true
    }

    /// Ensures that the events caused by a request are shown before the next prompt.
    async fn catch_up(&mut self) -> Result<SessionSummary, UserError> {
        let session = self.client.get_summary(self.attached.key.as_str()).await?;
        self.attached.catch_up_to(session.last_seq);
        Ok(session)
    }

    async fn drain_late_text(&mut self) -> Result<(), Exit> {
        while !self.line_reader.is_interactive()
            && let Ok(Ok(stored_event)) = timeout(LATE_TEXT_TIMEOUT, self.attached.events.next()).await
            && self.render_event(&stored_event)
        {}
        Ok(())
    }

    /// Shows the agent's output from while it was being stopped.
    async fn drain_final_events(&mut self) -> Result<(), UserError> {
        self.catch_up().await?;
        while !self.attached.is_caught_up() {
            let stored_event = self.attached.events.next().await?;
            self.render_event(&stored_event);
        }
        Ok(())
    }

    fn print_status(&mut self, style: Style, markdown: &str) {
        self.output.print_markdown(self.view.status_sink(), style, markdown);
    }
}

async fn reattach(
    client: &Client,
    line_reader: &LineReader,
    used_sessions: &mut UsedSessions,
    session: &str,
) -> Result<AttachedSession, UserError> {
    let session = client.get_summary(session).await?;
    if session.state == SessionState::Closed {
        return Err(client::session_closed_error());
    }
    used_sessions.register(&session.key, ExitAction::Suspend);
    Ok(AttachedSession::from_existing_session(
        client,
        &session,
        session.active_run.clone().filter(|_| line_reader.is_interactive()),
    ))
}
