//! The message that offers the ways to end a hold.

use crate::chat::conversation::{Button, Content};
use crate::command::compose_command;
use crate::provider::{FailureKind, Hold};
use crate::text;
use crate::time::{Timestamp, format_duration};

const MAX_AGENT_BUTTONS: usize = 3;

impl Hold {
    /// `queued_count` counts only users' prompts.
    pub(super) fn render_offer(&self, queued_count: usize, now: Timestamp) -> Content {
        let session = self.run.session();
        let build_button = |label: &str, name: &str, values: &[(&str, &str)]| {
            let values = [values, &[("session", session.short())]].concat();
            Button::try_new(label, compose_command(&["acp", name], &values))
        };
        let (mut buttons, mut lines) = (Vec::new(), vec![self.format_heading(queued_count, now)]);
        if self.resumes_at.is_none() && (self.reason == FailureKind::UsageLimit || self.reason.is_transient()) {
            let (label, time) = match self.resets_at {
                Some(_) => ("Wait for the reset".to_owned(), "after the reset".to_owned()),
                None => (
                    format!("Wait {}", format_duration(Self::DEFAULT_WAIT)),
                    format!("in {}", format_duration(Self::DEFAULT_WAIT)),
                ),
            };
            buttons.extend(build_button(&label, "wait", &[]));
            lines.push(format!("- `/acp wait` continues {time}, and `/acp wait 2h` after that time."));
        }
        if let Some(first) = self.alternatives.first() {
            let agents = self.alternatives.iter().take(MAX_AGENT_BUTTONS);
            buttons.extend(agents.filter_map(|agent| {
                build_button(&format!("Continue with {agent}"), "agent", &[("agent", agent.as_str())])
            }));
            lines.push(format!("- `/acp agent {first}` continues with another agent, in the same directory."));
        }
        buttons.extend(build_button("Retry now", "retry", &[]));
        lines.push(match self.resumes_at {
            Some(_) => "- `/acp retry` continues now, and `/acp queue clear` drops the queue and the wait.".into(),
            None => "- `/acp retry`, or a new message, tries again now.".into(),
        });
        Content { buttons, ..Content::text(lines.join("\n")) }
    }

    fn format_heading(&self, queued_count: usize, now: Timestamp) -> String {
        let count = (queued_count > 0).then(|| format!(", with {}", text::format_count(queued_count, "prompt")));
        let heading = format!("⏸️ **The queue is held**{}. {}", count.unwrap_or_default(), self.format_timing(now));
        heading.trim_end().into()
    }
}
