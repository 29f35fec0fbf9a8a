//! Line-based prompts. Dropping a prompt midway restores the terminal.

use std::io::{self, IsTerminal};

use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr};
use threadbound_gateway::core::config::Secret;
use threadbound_gateway::core::error::{Code, UserError};

use super::input;
use super::output::{Sink, TerminalOutput};
use super::style::Style;
use crate::terminal::exit::Exit;

pub(crate) struct InteractiveTerminal<'a> {
    pub output: &'a mut TerminalOutput,
    /// There is a terminal, so questions can be asked.
    pub is_interactive: bool,
}

impl<'a> InteractiveTerminal<'a> {
    pub(crate) fn new(output: &'a mut TerminalOutput) -> Self {
        Self { output, is_interactive: io::stdin().is_terminal() && io::stdout().is_terminal() }
    }

    pub(crate) fn print_heading(&mut self, text: &str) {
        self.output.print_line(Sink::Stdout, Style::Plain, "");
        self.output.print_line(Sink::Stdout, Style::Bold, text);
    }

    pub(crate) fn print(&mut self, markdown: &str) {
        self.output.print_markdown(Sink::Stdout, Style::Plain, markdown);
    }

    pub(crate) fn print_warning(&mut self, markdown: &str) {
        self.output.print_markdown(Sink::Stdout, Style::Yellow, markdown);
    }

    /// Prompts until `parse` accepts the answer. An empty line selects `default`. Without a terminal, `default` is
    /// used, and `flag` is the option that overrides it.
    pub(crate) async fn prompt_value<T>(
        &mut self,
        question: &str,
        flag: &str,
        default: Option<&str>,
        parse: impl Fn(&str) -> Result<T, UserError>,
    ) -> Result<T, Exit> {
        if !self.is_interactive {
            let cause = format!("Cannot prompt without a terminal: {question}");
            let no_terminal_error =
                || UserError::new(Code::InvalidCommand, cause, format!("Pass the value with `{flag}`."));
            return Ok(parse(default.ok_or_else(no_terminal_error)?)?);
        }
        let prompt = default.map_or_else(|| question.to_owned(), |default| format!("{question} [{default}]"));
        loop {
            let answer = self.read_answer(&prompt).await?;
            self.output.note_enter();
            match Some(answer.as_str()).filter(|answer| !answer.is_empty()).or(default).map(&parse) {
                Some(Ok(value)) => return Ok(value),
                Some(Err(UserError { cause, fix, .. })) => self.print_warning(&format!("{cause} {fix}")),
                None => {}
            }
        }
    }

    /// Without a terminal, the answer is the default.
    pub(crate) async fn confirm(&mut self, question: &str, default: bool) -> Result<bool, Exit> {
        let parse = |answer: &str| match answer.to_lowercase().as_str() {
            "y" | "yes" => Ok(true),
            "n" | "no" => Ok(false),
            _ => Err(UserError::new(Code::InvalidCommand, "Invalid answer.", "Type `yes` or `no`.")),
        };
        self.prompt_value(question, "", Some(if default { "yes" } else { "no" }), parse).await
    }

    /// Reads a line with echo disabled. Returns `None` for an empty line.
    pub(crate) async fn prompt_secret(&mut self, question: &str) -> Result<Option<Secret>, Exit> {
        let _echo_guard = EchoGuard::disable_echo().map_err(input::read_error)?;
        let answer = self.read_answer(question).await?;
        self.output.end_line();
        Ok((!answer.is_empty()).then(|| Secret::new(answer)))
    }

    /// The next line of stdin, which may be a pipe.
    pub(crate) async fn read_line(&mut self) -> Result<String, Exit> {
        self.output.flush().await?;
        let line = tokio::task::spawn_blocking(input::read_line).await.map_err(input::read_error)??;
        let eof_error = || UserError::new(Code::InvalidCommand, "Unexpected end of input.", "Run the command again.");
        Ok(line.ok_or_else(eof_error)?.trim().to_owned())
    }

    async fn read_answer(&mut self, prompt: &str) -> Result<String, Exit> {
        self.output.print_chunk(&format!("{prompt} > "));
        self.read_line().await
    }
}

/// Holds the original terminal modes while echo is disabled.
struct EchoGuard(Termios);

impl EchoGuard {
    fn disable_echo() -> io::Result<Self> {
        let original = tcgetattr(io::stdin())?;
        let mut no_echo = original.clone();
        no_echo.local_modes.remove(LocalModes::ECHO | LocalModes::ECHONL);
        // Ctrl-Z and Ctrl-\ would exit without restoring echo, so they are disabled.
        for key in [SpecialCodeIndex::VSUSP, SpecialCodeIndex::VQUIT] {
            no_echo.special_codes[key] = no_echo.special_codes[SpecialCodeIndex::VINTR];
        }
        tcsetattr(io::stdin(), OptionalActions::Now, &no_echo)?;
        Ok(Self(original))
    }
}

impl Drop for EchoGuard {
    /// Discards unread input, so that a partial token does not reach the shell.
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
    }
}
