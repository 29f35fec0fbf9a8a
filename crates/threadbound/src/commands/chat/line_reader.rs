//! Reads a line on request, on a dedicated thread: through a line editor on a terminal, or directly from a pipe.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
use rustyline::error::ReadlineError;
use rustyline::{DefaultEditor, ExternalPrinter};
use threadbound_gateway::core::command::{self, Command};
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::text::printable;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::terminal::input::{self, read_error};

const HISTORY_ENTRIES: usize = 1000;
/// How often the terminal is checked for a stop command during a turn.
const TYPE_AHEAD_POLL_INTERVAL: Duration = Duration::from_millis(50);
const END_BRACKETED_PASTE: &str = "\x1b[?2004l";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadRequest {
    Message,
    /// The answer to an approval, which stays out of the history.
    Choice,
}

pub(super) enum InputEvent {
    Line(String),
    /// A line that cancels the turn was typed during it.
    Stop,
    Interrupt,
    Eof,
}

pub(super) struct LineReader {
    /// Each request has the line that was typed ahead, if there is one.
    requests: mpsc::UnboundedSender<(ReadRequest, Option<String>)>,
    typed_ahead: VecDeque<String>,
    next_poll_at: Instant,
    events: mpsc::Receiver<Result<InputEvent, UserError>>,
    pending_request: Option<ReadRequest>,
    terminal: Option<Terminal>,
}

struct Terminal {
    printer_tx: mpsc::UnboundedSender<PrinterMessage>,
    original_mode: Termios,
}

/// A message for the thread that prints above the prompt.
enum PrinterMessage {
    SetPrinter(Box<dyn ExternalPrinter + Send>),
    Lines(String),
}

impl LineReader {
    pub(super) fn open(history_path: PathBuf) -> Result<Self, UserError> {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            let add_context =
                |error: UserError| UserError { cause: format!("{} No later line was read.", error.cause), ..error };
            return Ok(Self::spawn_reader(None, move |_, _| {
                Ok(input::read_line().map_err(add_context)?.map_or(InputEvent::Eof, InputEvent::Line))
            }));
        }
        let config = rustyline::Config::builder().max_history_size(HISTORY_ENTRIES).map_err(read_error)?.build();
        let mut editor = DefaultEditor::with_config(config).map_err(read_error)?;
        // A chat works without its history. The editor keeps the file private.
        let _ = editor.load_history(&history_path);

        let (printer_tx, messages) = mpsc::unbounded_channel();
        thread::spawn(move || run_printer(messages));
        let terminal = Terminal {
            printer_tx: printer_tx.clone(),
            original_mode: termios::tcgetattr(io::stdin()).map_err(read_error)?,
        };
        Ok(Self::spawn_reader(Some(terminal), move |request, typed_ahead| {
            let (editor, prompt) = match request {
                ReadRequest::Message => (&mut editor, "> "),
                // Discard input typed before the question was shown, wherever it is buffered: it must not answer the
                // question.
                ReadRequest::Choice => {
                    let _ = termios::tcflush(io::stdin(), QueueSelector::IFlush);
                    (&mut DefaultEditor::new().map_err(read_error)?, "choice> ")
                }
            };
            if let Ok(printer) = editor.create_external_printer() {
                let _ = printer_tx.send(PrinterMessage::SetPrinter(Box::new(printer)));
            }
            let echo_line = |line: String| {
                write_stdout(&format!("{prompt}{}\n", printable(&line)));
                Ok(line)
            };
            match typed_ahead.map_or_else(|| editor.readline(prompt), echo_line) {
                Ok(line) => {
                    if request == ReadRequest::Message && editor.add_history_entry(&line).unwrap_or(false) {
                        let _ = editor.append_history(&history_path);
                    }
                    Ok(InputEvent::Line(line))
                }
                Err(ReadlineError::Interrupted) => Ok(InputEvent::Interrupt),
                Err(ReadlineError::Eof) => Ok(InputEvent::Eof),
                Err(error) => Err(read_error(error)),
            }
        }))
    }

    fn spawn_reader(
        terminal: Option<Terminal>,
        mut read: impl FnMut(ReadRequest, Option<String>) -> Result<InputEvent, UserError> + Send + 'static,
    ) -> Self {
        let (requests, mut request_rx) = mpsc::unbounded_channel();
        let (sender, events) = mpsc::channel(1);
        thread::spawn(move || {
            std::iter::from_fn(|| request_rx.blocking_recv())
                .try_for_each(|(request, typed_ahead)| sender.blocking_send(read(request, typed_ahead)).map_err(drop))
        });
        Self {
            requests,
            typed_ahead: VecDeque::new(),
            next_poll_at: Instant::now(),
            events,
            pending_request: None,
            terminal,
        }
    }

    pub(super) fn is_interactive(&self) -> bool {
        self.terminal.is_some()
    }

    /// The prompt that is on the screen, if any.
    pub(super) fn active_prompt(&self) -> Option<ReadRequest> {
        self.pending_request.filter(|_| self.is_interactive())
    }

    /// Does nothing while an earlier request is pending, because a read cannot be cancelled.
    pub(super) fn request_line(&mut self, request: ReadRequest) {
        if self.pending_request.is_none() {
            let typed_ahead = if request == ReadRequest::Message { self.typed_ahead.pop_front() } else { None };
            self.pending_request = self.requests.send((request, typed_ahead)).ok().map(|()| request);
        }
    }

    /// Cancel safe. Resolves only if a line was requested, or if a stop command is typed while `is_turn_running`.
    pub(super) async fn next(&mut self, is_turn_running: bool) -> Result<InputEvent, UserError> {
        while is_turn_running && self.is_interactive() && self.pending_request.is_none() {
            sleep_until(self.next_poll_at).await;
            self.next_poll_at = Instant::now() + TYPE_AHEAD_POLL_INTERVAL;
            while let Some(line) = read_complete_line() {
                if command::parse(&line) == Ok(Some(Command::Cancel { session: None, run: None })) {
                    return Ok(InputEvent::Stop);
                }
                self.typed_ahead.push_back(line);
            }
        }
        let event = self.events.recv().await;
        self.pending_request = None;
        event.unwrap_or(Ok(InputEvent::Eof))
    }

    pub(super) fn print_above(&self, lines: String) {
        if let Some(terminal) = &self.terminal {
            let _ = terminal.printer_tx.send(PrinterMessage::Lines(lines));
        }
    }

    /// Restores the terminal mode if the editor is still waiting for a line.
    pub(super) fn restore_terminal(&mut self) {
        if let (Some(_), Some(terminal)) = (self.pending_request.take(), &self.terminal) {
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &terminal.original_mode);
            write_stdout(&format!("{END_BRACKETED_PASTE}\n"));
        }
    }
}

impl Drop for LineReader {
    fn drop(&mut self) {
        self.restore_terminal();
    }
}

/// Never blocks: between prompts the terminal is in canonical mode, where only complete lines count as readable.
fn read_complete_line() -> Option<String> {
    let byte_count = rustix::io::ioctl_fionread(io::stdin()).ok().filter(|&count| count > 0)?;
    let mut bytes = vec![0; usize::try_from(byte_count).ok()?];
    let length = rustix::io::read(io::stdin(), &mut bytes[..]).ok().filter(|&length| length > 0)?;
    Some(String::from_utf8_lossy(&bytes[..length]).trim_end().to_owned())
}

fn run_printer(mut messages: mpsc::UnboundedReceiver<PrinterMessage>) {
    let mut current = None;
    while let Some(message) = messages.blocking_recv() {
        match (message, &mut current) {
            (PrinterMessage::SetPrinter(printer), _) => current = Some(printer),
            (PrinterMessage::Lines(lines), Some(printer)) => drop(printer.print(lines)),
            // A terminal that cannot edit lines has no prompt to redraw.
            (PrinterMessage::Lines(lines), None) => write_stdout(&lines),
        }
    }
}

fn write_stdout(text: &str) {
    let _ = io::Write::write_all(&mut io::stdout(), text.as_bytes());
}
