//! Output that is buffered in order and written off the runtime's thread, so that a slow reader blocks neither signals
//! nor an embedded gateway.

use std::io::{self, IsTerminal, Write};

use rustix::process::Signal;
use serde::Serialize;
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::text::PrintableStream;
use tokio::task::{self, JoinHandle};
use tokio::time::Instant;

use super::markdown;
use super::style::{Palette, Style};
use crate::terminal::exit::Exit;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sink {
    Stdout,
    Stderr,
}

pub(crate) struct TerminalOutput {
    pending: Vec<(Sink, String)>,
    first_pending_at: Instant,
    write_task: Option<JoinHandle<io::Result<()>>>,
    /// Streamed text has left a line of stdout open.
    mid_line: bool,
    printable: PrintableStream,
    stdout: Palette,
    stderr: Palette,
}

impl TerminalOutput {
    pub(crate) fn new() -> Self {
        let (stdout, stderr) = (Palette::detect(&io::stdout()), Palette::detect(&io::stderr()));
        Self {
            pending: Vec::new(),
            first_pending_at: Instant::now(),
            write_task: None,
            mid_line: false,
            printable: PrintableStream::default(),
            stdout,
            stderr,
        }
    }

    pub(crate) fn palette(&self, sink: Sink) -> Palette {
        if sink == Sink::Stdout { self.stdout } else { self.stderr }
    }

    /// Continues the open line of stdout.
    pub(crate) fn print_chunk(&mut self, text: &str) {
        if !text.is_empty() {
            self.mid_line = !text.ends_with('\n');
            let escaped = self.printable.escape_chunk(text);
            self.push(Sink::Stdout, &escaped);
        }
    }

    /// For data that another program reads. Only a terminal gets its control characters escaped.
    pub(crate) fn print_verbatim(&mut self, text: &str) {
        if io::stdout().is_terminal() { self.print_chunk(text) } else { self.push(Sink::Stdout, text) }
    }

    pub(crate) fn end_line(&mut self) {
        if std::mem::take(&mut self.mid_line) {
            self.push(Sink::Stdout, "\n");
        }
    }

    /// The terminal has echoed `^C` wherever the cursor stood.
    pub(crate) fn note_interrupt(&mut self) {
        self.mid_line |= io::stdout().is_terminal();
    }

    /// The terminal has echoed the Enter that ended the open line.
    pub(crate) fn note_enter(&mut self) {
        self.mid_line = false;
    }

    pub(crate) fn print_line(&mut self, sink: Sink, style: Style, text: &str) {
        self.push_styled_line(sink, &self.palette(sink).apply_style(style, text));
    }

    pub(crate) fn print_markdown(&mut self, sink: Sink, style: Style, text: &str) {
        if !text.is_empty() {
            self.push_styled_line(sink, &markdown::render(text, style, self.palette(sink)));
        }
    }

    pub(crate) fn print_json(&mut self, value: &impl Serialize) {
        let line = serde_json::to_string(value).expect("the value serializes to JSON");
        self.push_styled_line(Sink::Stdout, &line);
    }

    pub(crate) fn print_error(&mut self, sink: Sink, error: &UserError) {
        let palette = self.palette(sink);
        let code = palette.apply_style(Style::Red, &format!("{}:", error.code));
        self.push_styled_line(sink, &format!("{code} {}", markdown::render(&error.cause, Style::Plain, palette)));
        self.print_markdown(sink, Style::Plain, &error.fix);
        for line in error.detail.iter().flat_map(|detail| detail.lines()) {
            self.print_line(sink, Style::Dim, &format!("  | {line}"));
        }
    }

    fn push_styled_line(&mut self, sink: Sink, styled: &str) {
        self.end_line();
        self.push(sink, &format!("{styled}\n"));
    }

    fn push(&mut self, sink: Sink, text: &str) {
        if self.pending.is_empty() {
            self.first_pending_at = Instant::now();
        }
        match self.pending.last_mut() {
            Some((last, buffer)) if *last == sink => buffer.push_str(text),
            _ => self.pending.push((sink, text.to_owned())),
        }
    }

    /// Returns when the oldest unwritten output was buffered.
    pub(crate) fn pending_since(&self) -> Option<Instant> {
        (!self.pending.is_empty()).then_some(self.first_pending_at)
    }

    /// For a line editor, which prints above its prompt by itself and only in whole lines.
    pub(crate) fn take_lines(&mut self) -> String {
        self.end_line();
        self.pending.drain(..).map(|(_, text)| text).collect()
    }

    /// Cancel safe: a write that has begun is awaited by the next call.
    pub(crate) async fn flush(&mut self) -> Result<(), Exit> {
        loop {
            if let Some(write_task) = &mut self.write_task {
                let result = write_task.await.unwrap_or_else(|panic| Err(panic.into()));
                self.write_task = None;
                result.map_err(map_write_error)?;
            }
            if self.pending.is_empty() {
                return Ok(());
            }
            let batch = std::mem::take(&mut self.pending);
            self.write_task = Some(task::spawn_blocking(move || batch.iter().try_for_each(write_to_sink)));
        }
    }
}

fn write_to_sink((sink, text): &(Sink, String)) -> io::Result<()> {
    match sink {
        Sink::Stdout => io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()),
        // Ignore stderr failures: they must not truncate the answer on stdout.
        Sink::Stderr => io::stderr().write_all(text.as_bytes()).or(Ok(())),
    }
}

fn map_write_error(error: io::Error) -> Exit {
    if error.kind() == io::ErrorKind::BrokenPipe {
        return Exit::Signal(Signal::PIPE);
    }
    let fix =
        "Redirect the output to a writable file. `threadbound transcript SESSION` prints a session's output again.";
    UserError::new(Code::DeliveryFailed, format!("Cannot write the output: {error}."), fix).into()
}
