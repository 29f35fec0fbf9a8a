//! The result for each imported row, as text and as JSON.

use std::path::PathBuf;

use serde::Serialize;
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::text;

use crate::terminal::markdown::format_path;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ImportReport {
    pub dry_run: bool,
    pub sessions: Vec<RowResult>,
    pub bindings: Vec<RowResult>,
    pub superseded: Vec<PathBuf>,
    pub config: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct RowResult {
    pub key: String,
    pub outcome: RowOutcome,
    /// Sentences of Markdown. A skipped row has one, which says why.
    pub notes: Vec<String>,
    /// Why the session would not run under the present config.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "refused")]
    pub policy_error: Option<UserError>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RowOutcome {
    Imported,
    Present,
    Skipped,
}

impl RowResult {
    pub(crate) fn new(key: &str, outcome: RowOutcome, notes: Vec<String>) -> Self {
        Self { key: key.into(), outcome, notes, policy_error: None }
    }

    pub(crate) fn skipped(key: &str, reason: String) -> Self {
        Self::new(key, RowOutcome::Skipped, vec![reason])
    }
}

impl ImportReport {
    pub(crate) fn print(&self, output: &mut TerminalOutput) {
        self.print_rows(output, "Sessions", &self.sessions);
        self.print_rows(output, "Threads", &self.bindings);
        for file in &self.superseded {
            output.print_markdown(
                Sink::Stdout,
                Style::Plain,
                &format!("{} was not read: the database replaces it.", format_path(file)),
            );
        }
        if let Some(config) = &self.config {
            output.print_line(Sink::Stdout, Style::Bold, "The required config. Add each bot's token to it:");
            config.lines().for_each(|line| output.print_line(Sink::Stdout, Style::Plain, line));
        }
        if self.dry_run {
            output.print_line(Sink::Stdout, Style::Bold, "\nThis was a dry run, so nothing was written.");
        }
    }

    fn print_rows(&self, output: &mut TerminalOutput, kind: &str, rows: &[RowResult]) {
        let outcome_label = |outcome| match outcome {
            RowOutcome::Imported if self.dry_run => "to import",
            RowOutcome::Imported => "imported",
            RowOutcome::Present => "present",
            RowOutcome::Skipped => "skipped",
        };
        let count = |outcome| {
            format!("{} {}", rows.iter().filter(|row| row.outcome == outcome).count(), outcome_label(outcome))
        };
        let counts = [RowOutcome::Imported, RowOutcome::Present, RowOutcome::Skipped].map(count);
        output.print_line(Sink::Stdout, Style::Bold, &format!("{kind}: {}", counts.join(", ")));
        for row in rows {
            let key = text::truncate(&row.key, 200);
            output.print_line(
                Sink::Stdout,
                Style::Plain,
                &format!("  {:12}  {}", outcome_label(row.outcome), key.escape_debug()),
            );
            let policy_note = row.policy_error.iter().map(|error| format!("It cannot run yet. {}", error.cause));
            for note in row.notes.iter().cloned().chain(policy_note) {
                output.print_markdown(Sink::Stdout, Style::Dim, &format!("{:16}{note}", ""));
            }
        }
        output.print_line(Sink::Stdout, Style::Plain, "");
    }
}
