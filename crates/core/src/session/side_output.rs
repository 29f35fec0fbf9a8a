//! The agent's output other than its answer: notices, subagents' text, and files that are embedded in a message.

use super::context::Context;
use super::state::Session;
use crate::agent::NoticeSeverity;
use crate::chat::conversation::MAX_FILE_BYTES;
use crate::delivery::{BlobChunk, StoredFile};
use crate::effects::Write;
use crate::event::Event;
use crate::id::RunId;
use crate::text;

const MAX_NOTICE_UNITS: usize = 1000;

impl Session {
    /// `plain_text` is not Markdown.
    pub(super) fn handle_agent_notice(&mut self, severity: NoticeSeverity, plain_text: &str, cx: &mut Context) {
        let icon = match severity {
            NoticeSeverity::Info => "ℹ️",
            NoticeSeverity::Warning => "⚠️",
            NoticeSeverity::Error => "❌",
        };
        let lines: Vec<String> =
            text::truncate(plain_text, MAX_NOTICE_UNITS).lines().map(text::escape_markdown).collect();
        let notice = format!("{icon} Agent: {}", lines.join("\n"));
        if self.data.notices.record_notice(&notice)
            && !(self.is_thread_pending() && self.data.notices.defer_notice(&notice))
        {
            self.post_agent_notice(&notice, cx);
        }
    }

    pub(super) fn post_deferred_notices(&mut self, cx: &mut Context) {
        if !self.is_thread_pending() && !self.is_closed() {
            for notice in self.data.notices.take_deferred() {
                self.post_agent_notice(&notice, cx);
            }
        }
    }

    /// For a turn without an answer, whose cause may be a notice that was skipped as a repeat.
    pub(super) fn post_repeated_notice(&mut self, cx: &mut Context) {
        if let Some(notice) = self.data.notices.take_repeated() {
            self.post_agent_notice(&notice, cx);
        }
    }

    fn post_agent_notice(&mut self, notice: &str, cx: &mut Context) {
        // The answer so far stays above the notice. Its message continues, since a notice may arrive inside a word.
        self.flush_renderers(cx);
        self.post_notice(notice, Event::from_notice(notice), cx);
    }

    /// Appends to the subagent's uncommitted event if there is one, since concurrent subagents alternate word by word.
    pub(super) fn record_subagent_text(
        &mut self,
        run: &RunId,
        parent: String,
        text: String,
        is_thought: bool,
        cx: &mut Context,
    ) {
        for write in cx.effects.writes.iter_mut().rev() {
            let Write::Event { event: record, .. } = write else { break };
            let Event::SubagentText { parent: earlier_parent, text: earlier_text, is_thought: was_thought } =
                &mut record.event
            else {
                break;
            };
            if *earlier_parent == parent {
                if *was_thought != is_thought || record.run.as_ref() != Some(run) {
                    break;
                }
                return earlier_text.push_str(&text);
            }
        }
        self.record_event(Some(run), Event::SubagentText { parent, text, is_thought }, cx);
    }

    pub(super) fn post_embedded_file(&mut self, name: String, bytes: Vec<u8>, cx: &mut Context) {
        let description = format!("{} ({} bytes)", text::format_inline_code(&name), bytes.len());
        if let Err(reason) = self.try_post_embedded_file(name, bytes, cx) {
            self.flush_renderers(cx);
            let fix = "Ask the agent to save it in its working directory.";
            self.post_info(format!("The agent's file {description} was not delivered. {reason} {fix}"), cx);
        }
    }

    /// An error is the reason, as a sentence.
    fn try_post_embedded_file(&mut self, name: String, bytes: Vec<u8>, cx: &mut Context) -> Result<(), String> {
        let turn = self.data.turn.as_ref().filter(|turn| turn.has_reached_agent());
        if turn.ok_or("It arrived after the turn had ended.")?.destination().is_none() {
            return Err("Only a chat thread can show it.".into());
        }
        if bytes.is_empty() || bytes.len() > MAX_FILE_BYTES {
            return Err(format!("It is empty, or exceeds the limit of {} MiB.", MAX_FILE_BYTES >> 20));
        }
        let content = String::from_utf8_lossy(&bytes);
        if cx.redactor.redact(&content) != content {
            return Err("It contains a secret.".into());
        }
        let blob_id = format!("{}/{}/embedded", self.key, self.seq.0 + 1);
        let file = StoredFile { name: name.clone(), blob_id: blob_id.clone(), byte_count: bytes.len() };
        let write_count = cx.effects.writes.len();
        cx.write(Write::BlobChunk(BlobChunk { blob_id, session: Some(self.key.clone()), offset: 0, bytes }));
        cx.effects.commit_now = true;
        self.send_file(name, file, "", cx).map(drop).map_err(|error| {
            cx.effects.writes.truncate(write_count);
            error.cause
        })
    }
}
