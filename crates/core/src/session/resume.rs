//! Resumes one of the agent's own earlier sessions, such as one from a terminal.

use super::context::Context;
use super::state::{ProcessState, Session};
use super::stored::PendingListing;
use crate::agent::profile::SelectOption;
use crate::agent::{AgentCommand, StartMode};
use crate::chat::conversation::{Button, Content};
use crate::command::compose_command;
use crate::error::{Code, UserError};
use crate::event::Event;
use crate::request::{Reply, RequestContext};
use crate::text;
use crate::view::render;

const MAX_LISTED_SESSIONS: usize = 10;

impl Session {
    pub(super) fn resume(
        &mut self,
        request: &RequestContext,
        id: Option<String>,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        if !request.requester.admin {
            let cause = "Only an admin may list or resume the agent's earlier sessions, because they may belong to other users.";
            return Err(UserError::new(Code::PolicyRejected, cause, "Ask an admin."));
        }
        let capabilities = self.data.capabilities;
        if capabilities.is_some_and(|capabilities| {
            !if id.is_some() { capabilities.resume && capabilities.configure } else { capabilities.list }
        }) {
            return Err(self.listing_error("The agent or its backend does not support listing or resuming sessions."));
        }
        let Some(id) = id else {
            let destination = self.thread_destination().or_else(|| Some(request.origin.as_ref()?.destination.clone()));
            self.data.listing.get_or_insert(PendingListing { destination, deadline: None });
            return Ok(Reply {
                suppress_reply: self.is_request_from_thread(request),
                ..Reply::from_text("Requesting the agent's sessions.")
            });
        };
        self.require_no_runs("Resuming another session")?;
        let message = format!("Your next message resumes the agent's session {}.", text::format_inline_code(&id));
        self.reset_context(StartMode::Resume, cx);
        self.data.resume_session_id = Some(id);
        Ok(self.post_and_reply(request, &message, cx))
    }

    pub(super) fn advance_listing(&mut self, cx: &mut Context) {
        let (ProcessState::Ready(capabilities), Some(listing)) = (&self.data.process, &mut self.data.listing) else {
            return;
        };
        if !capabilities.list {
            return self.handle_session_list(Err("The agent does not support `session/list`.".into()), cx);
        }
        if listing.deadline.is_none() {
            cx.send_command(AgentCommand::ListSessions);
        }
        let deadline = *listing.deadline.get_or_insert(cx.now + cx.startup_timeout());
        if cx.check_deadline(deadline) {
            self.handle_session_list(
                Err("The agent did not respond within `acp.runtime.startupTimeoutMs`.".into()),
                cx,
            );
        }
    }

    pub(super) fn handle_session_list(&mut self, result: Result<Vec<SelectOption>, String>, cx: &mut Context) {
        let Some(PendingListing { destination, .. }) = self.data.listing.take() else { return };
        let content = match result {
            Ok(sessions) if sessions.is_empty() => Content::text("The agent has no other sessions in this directory."),
            Ok(mut sessions) => {
                sessions.truncate(MAX_LISTED_SESSIONS);
                sessions.iter_mut().for_each(|session| session.label = text::truncate(&session.label, 80).into_owned());
                let format_line = |session: &SelectOption| {
                    format!(
                        "- {} {}\n",
                        text::format_inline_code(&session.value),
                        text::escape_markdown(&session.label)
                    )
                };
                let build_button = |session: &SelectOption| {
                    Button::try_new(&session.label, compose_command(&["acp", "resume"], &[("id", &session.value)]))
                };
                let lines: String = sessions.iter().map(format_line).collect();
                let text = format!(
                    "**Earlier sessions**\n{lines}\n`/acp resume ID` replaces the current context with one of them."
                );
                let buttons = sessions.iter().filter_map(build_button).collect();
                Content { buttons, menu: Some("Resume a session".into()), ..Content::text(text) }
            }
            Err(reason) => Content::text(render::format_error(&self.listing_error(&reason))),
        };
        self.record_event(None, Event::from_notice(&content.text), cx);
        if let Some(destination) = &destination {
            self.post_content(destination, "listing", &content, cx);
        }
    }

    fn listing_error(&self, reason: &str) -> UserError {
        let cause = format!(
            "The agent {} cannot access its earlier sessions.",
            text::format_inline_code(self.spec.agent.as_str())
        );
        UserError::new(Code::UnsupportedControl, cause, "If you know a session's id, try `/acp resume ID`.")
            .with_detail(reason)
    }
}
