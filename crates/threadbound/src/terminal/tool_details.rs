//! Prints tool calls for a transcript: each once, when it finishes, with its command and its output.

use std::collections::BTreeMap;

use threadbound_gateway::core::event::{Event, Tool};
use threadbound_gateway::core::text::format_plain_label;

use super::output::{Sink, TerminalOutput};
use super::style::Style;

#[derive(Default)]
pub(crate) struct ToolDetailPrinter {
    /// In the order in which they started.
    unfinished_calls: Vec<Tool>,
    /// By the id of the call that started the subagent.
    subagent_texts: BTreeMap<String, String>,
}

impl ToolDetailPrinter {
    /// Returns `true` if `event` needs no other output.
    pub(crate) fn print_event(&mut self, output: &mut TerminalOutput, event: &Event) -> bool {
        match event {
            Event::Tool { tool } => {
                let index = self.unfinished_calls.iter().position(|call| call.id == tool.id);
                match index {
                    _ if tool.status.is_finished() => {
                        self.unfinished_calls.retain(|call| call.id != tool.id);
                        self.print_call(output, tool);
                    }
                    Some(index) => self.unfinished_calls[index].clone_from(tool),
                    None => self.unfinished_calls.push(tool.clone()),
                }
                return true;
            }
            Event::SubagentText { parent, text, is_thought: false } => {
                self.subagent_texts.entry(parent.clone()).or_default().push_str(text);
            }
            Event::RunEnded { .. } => self.print_unfinished(output),
            _ => {}
        }
        false
    }

    /// Also prints the text of subagents that outlived their calls.
    pub(crate) fn print_unfinished(&mut self, output: &mut TerminalOutput) {
        for tool in std::mem::take(&mut self.unfinished_calls) {
            self.print_call(output, &tool);
        }
        for text in std::mem::take(&mut self.subagent_texts).values() {
            output.print_line(Sink::Stdout, Style::Dim, "• Subagent");
            print_block(output, "»", text);
        }
    }

    fn print_call(&mut self, output: &mut TerminalOutput, Tool { id, title, status, details }: &Tool) {
        let icon = if status.is_finished() { status.get_icon() } else { "•" };
        let exit_code = details.exit_code.filter(|code| *code != 0).map(|code| format!(" (exit code {code})"));
        let heading = format!("{icon} {}{}", format_plain_label(title.trim()), exit_code.unwrap_or_default());
        output.print_line(Sink::Stdout, Style::Dim, &heading);
        let subagent_text = self.subagent_texts.remove(id);
        let command = details.command.as_ref().filter(|command| command.trim() != title.trim());
        let blocks = [
            ("$", command),
            ("<", details.input.as_ref()),
            ("»", subagent_text.as_ref()),
            ("│", details.output.as_ref()),
        ];
        for (margin, text) in blocks {
            print_block(output, margin, text.map_or("", String::as_str));
        }
    }
}

/// The margin keeps `text` from being mistaken for the answer.
fn print_block(output: &mut TerminalOutput, margin: &str, text: &str) {
    for line in text.trim_end().lines() {
        output.print_line(Sink::Stdout, Style::Dim, &format!("  {margin} {line}"));
    }
}
