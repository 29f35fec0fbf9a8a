//! The searchable text of consecutive events.

use std::collections::BTreeSet;

use super::words::{normalize_text, split_words, to_term};
use crate::event::Event;

const MAX_PARTIAL_WORD_CHARS: usize = 64;

#[derive(Debug, Default)]
pub struct DocumentText {
    /// The texts that each arrive whole, such as prompts.
    lines: String,
    /// The agent's answers. An event of these may end inside a word.
    answers: String,
}

impl DocumentText {
    /// `partial_word` is the result of [`Self::get_partial_word`] for the preceding events.
    pub fn new(partial_word: String) -> Self {
        Self { lines: String::new(), answers: partial_word }
    }

    pub fn add_line(&mut self, text: &str) {
        self.lines.extend([text, "\n"]);
    }

    pub fn add_event(&mut self, event: &Event) {
        match event {
            Event::RunQueued { text, .. } | Event::RunEdited { text } | Event::Steered { text, .. } => {
                self.add_line(text)
            }
            Event::Text { text } => self.answers.push_str(text),
            Event::RunStarted | Event::RunEnded { .. } => self.answers.push('\n'),
            Event::Tool { tool } => {
                let details = [&tool.details.command, &tool.details.output].into_iter().flatten();
                details.chain([&tool.title]).for_each(|text| self.add_line(text));
            }
            Event::Plan { steps } => steps.iter().for_each(|step| self.add_line(&step.text)),
            Event::FilesChanged { changes } => changes.paths.iter().for_each(|path| self.add_line(path)),
            _ => {}
        }
    }

    /// Returns the end of the answer, if the next event may continue that word.
    pub fn get_partial_word(&self) -> &str {
        let characters = self.answers.char_indices().rev().take(MAX_PARTIAL_WORD_CHARS);
        let first = characters.take_while(|(_, character)| character.is_alphanumeric()).last();
        first.map_or("", |(start, _)| &self.answers[start..])
    }

    pub fn collect_terms(&self) -> BTreeSet<String> {
        let text = normalize_text(&format!("{}{}", self.lines, self.answers));
        let mut words = split_words(&text);
        words.sort_unstable();
        words.dedup();
        words.into_iter().map(to_term).collect()
    }

    pub(super) fn iterate_lines(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.lines.lines().chain(self.answers.lines())
    }
}
