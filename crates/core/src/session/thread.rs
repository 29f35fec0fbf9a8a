//! Creating, binding and unbinding a thread.

use super::context::Context;
use super::lifecycle::{BindTarget, CloseNotice};
use super::state::Session;
use super::title::MAX_TITLE_UNITS;
use crate::chat::binding::{Binding, ThreadState, TimeoutOverride};
use crate::chat::conversation::{Content, Conversation, ConversationAction, ConversationRef};
use crate::command::Mode;
use crate::delivery::OutboxEntry;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::Event;
use crate::id::{ConversationId, MessageId, OutboxKey};
use crate::request::{Action, Origin, Reply, RequestContext};
use crate::text;
use crate::view::render;

impl Session {
    /// The key of the outbox entry that a thread in [`ThreadState::AwaitingRoot`] waits for.
    pub fn root_message_key(&self) -> OutboxKey {
        match self.data.project.reopen_count {
            0 => format!("{}/anchor", self.key).into(),
            count => format!("{}/reopened-{count}/anchor", self.key).into(),
        }
    }

    pub(super) fn is_bound_to(&self, conversation: &ConversationRef) -> bool {
        self.binding.as_ref().and_then(Binding::conversation_ref).as_ref() == Some(conversation)
    }

    pub(super) fn is_request_from_thread(&self, request: &RequestContext) -> bool {
        request.origin.as_ref().is_some_and(|origin| self.is_bound_to(&origin.destination.conversation))
    }

    /// Posts `text` in the thread, and also replies with it if the request came from elsewhere.
    pub(super) fn post_and_reply(&self, request: &RequestContext, text: &str, cx: &mut Context) -> Reply {
        let is_posted = self.thread_destination().map(|thread| self.post_text(&thread, "news", text, cx)).is_some();
        Reply { suppress_reply: is_posted && self.is_request_from_thread(request), ..Reply::from_text(text) }
    }

    pub(super) fn format_intro(&self) -> String {
        let mut parts = vec![format!(
            "**{}** {}",
            text::escape_markdown(self.spec.agent.as_str()),
            render::format_location(&self.spec.cwd, &self.profile)
        )];
        // A worktree's branch is named after the session.
        if !self.worktree().is_some_and(|worktree| worktree.branch.ends_with(self.key.as_str())) {
            parts.push(format!("session `{}`", self.key));
        }
        parts.join(" · ")
    }

    /// The conversation that the session was spawned from.
    pub fn get_spawn_conversation(&self) -> Option<&ConversationId> {
        self.data.spawned_from.as_ref().map(|destination| &destination.conversation.conversation_id)
    }

    pub(super) fn bind_initial(
        &mut self,
        bind_target: BindTarget,
        prompt: Option<&str>,
        request: &RequestContext,
        cx: &mut Context,
    ) {
        let Some(origin) = &request.origin else { return };
        let topic = self.spec.label.as_deref().or(prompt).and_then(|topic| topic.trim().lines().next());
        let title = match topic {
            Some(topic) => text::truncate(&text::printable(&cx.redact(topic)), MAX_TITLE_UNITS).into_owned(),
            None => format!("{} {}", self.spec.agent, self.key),
        };
        match bind_target {
            BindTarget::Unbound => {
                let usage_hint =
                    format!("The session has no thread. Prompt it with `/acp steer --session {} TEXT`.", self.key);
                self.post_text(&origin.destination, "hello", &format!("{}\n{usage_hint}", self.format_intro()), cx);
            }
            BindTarget::Here => self.bind_here(origin, cx),
            BindTarget::ThreadOnMessage(id) => {
                self.bind(origin, ThreadState::Opening { id, root_message: origin.message.clone(), title }, cx);
            }
            BindTarget::ThreadOnNewMessage => {
                let (name, agent) =
                    (text::escape_markdown(&request.requester.name), text::escape_markdown(self.spec.agent.as_str()));
                let topic = topic.map(|_| format!(": {}", text::escape_markdown(&title))).unwrap_or_default();
                let content = Content::text(format!("{name} started **{agent}**{topic}"));
                cx.write(Write::Outbox(OutboxEntry::new(
                    self.root_message_key().to_string(),
                    &origin.destination.conversation,
                    content,
                )));
                self.data.quote_first_prompt = true;
                self.bind(origin, ThreadState::AwaitingRoot { title }, cx);
            }
        }
    }

    pub(super) fn handle_root_posted(&mut self, root_message: MessageId, id: Option<ConversationId>, cx: &mut Context) {
        if let Some(binding @ Binding { thread: ThreadState::AwaitingRoot { title }, .. }) = &self.binding {
            let thread = ThreadState::Opening { id, root_message, title: title.clone() };
            self.set_binding(Some(Binding { thread, ..binding.clone() }), cx);
        }
    }

    pub(super) fn handle_thread_opened(&mut self, result: Result<ConversationId, UserError>, cx: &mut Context) {
        match (result, &self.binding) {
            (Ok(id), Some(binding @ Binding { thread: ThreadState::Opening { title, .. }, .. })) => {
                let title = title.clone();
                self.set_binding(Some(Binding { thread: ThreadState::Open { id }, ..binding.clone() }), cx);
                self.post_intro(cx);
                self.set_up_native_thread(title, cx);
            }
            (Err(error), _) if self.is_thread_pending() => self.close(CloseNotice::Failed(error), cx),
            _ => {}
        }
    }

    /// Adds the owner to a new thread, or gives it its `title`, where creating it does not.
    fn set_up_native_thread(&self, title: String, cx: &mut Context) {
        let Some(thread) = self.thread_destination() else { return };
        let owner = self.spec.owner.strip_prefix(&format!("{}:", thread.conversation.account));
        if let Some(owner) = owner.filter(|_| thread.format.native.thread_members) {
            let key = format!("{}/member/{}", self.key, thread.conversation.conversation_id);
            let action = ConversationAction::AddMember(owner.into());
            cx.write(Write::Outbox(OutboxEntry::action(key, &thread.conversation, action)));
        }
        if thread.format.native.thread_activity {
            self.rename_thread(ConversationAction::Rename(title), cx);
        }
    }

    /// Returns the error that [`Action::Focus`] would get, and changes nothing.
    fn check_focus(&self, request: &RequestContext) -> Result<(), UserError> {
        self.authorize_action(request, &Action::Focus)?;
        self.require_empty_queue("Changing threads")?;
        self.authorize_unbinding(&request.requester)
    }

    /// Returns the error that [`Action::Unfocus`] would get, and changes nothing.
    pub fn check_unfocus(&self, request: &RequestContext) -> Result<(), UserError> {
        self.authorize_action(request, &Action::Unfocus)?;
        self.require_empty_queue("Unbinding the thread")?;
        self.authorize_unbinding(&request.requester)
    }

    /// Unbinds `current` from the request's thread and binds this session to it, for one commit. On an error, both
    /// sessions and the effects must be discarded. No agent command results, so no backend takes part.
    pub fn take_thread(
        &mut self,
        current: &mut Self,
        request: &RequestContext,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        self.check_focus(request)?;
        if current.is_request_from_thread(request) {
            current.unfocus(request, cx)?;
        }
        let after = self.seq;
        let mut reply = self.focus(request, cx)?;
        (reply.result.session, reply.result.after) = (Some(self.key.clone()), after);
        cx.effects.writes.extend(request.build_result_writes(&Ok(reply.clone())));
        Ok(reply)
    }

    pub(super) fn focus(&mut self, request: &RequestContext, cx: &mut Context) -> Result<Reply, UserError> {
        let origin = request.require_bindable_origin()?;
        if self.is_bound_to(&origin.destination.conversation) {
            return Ok(Reply::from_text(format!("This thread is already bound to session `{}`.", self.key)));
        }
        self.check_focus(request)?;
        if let Some(old_thread) = self.thread_destination() {
            self.record_event(None, Event::Unbound, cx);
            self.post_text(&old_thread, "moved", &format!("Session `{}` has moved to another thread.", self.key), cx);
        }
        self.clear_previous_turn(cx);
        self.bind_here(origin, cx);
        Ok(Reply { suppress_reply: true, ..Reply::from_text(self.format_intro()) })
    }

    pub(super) fn unfocus(&mut self, request: &RequestContext, cx: &mut Context) -> Result<Reply, UserError> {
        if self.binding.is_none() {
            let cause = format!("Session `{}` is not bound to a thread.", self.key);
            return Err(UserError::new(Code::InvalidCommand, cause, "To end the session, run `/acp close`."));
        }
        self.check_unfocus(request)?;
        self.record_event(None, Event::Unbound, cx);
        let text = format!("Session `{0}` has left this thread. `/focus {0}` binds it again.", self.key);
        let reply = if self.is_unused_race_host() { Reply::silent() } else { self.post_and_reply(request, &text, cx) };
        self.clear_previous_turn(cx);
        self.unbind(cx);
        Ok(reply)
    }

    fn bind_here(&mut self, origin: &Origin, cx: &mut Context) {
        self.bind(origin, ThreadState::Open { id: origin.conversation.id.clone() }, cx);
        self.post_intro(cx);
    }

    fn post_intro(&mut self, cx: &mut Context) {
        let Some(thread) = self.thread_destination() else { return };
        self.record_event(None, Event::Bound { conversation: thread.conversation.clone() }, cx);
        let hint = match self.spec.mode {
            Mode::Persistent => "Write here to talk to it. `!acp help` lists the commands.",
            Mode::Oneshot => "It answers one prompt and then closes.",
        };
        // Nobody has seen a first prompt that came through a slash command, the API or another agent.
        let first_prompt = self
            .queue
            .front()
            .filter(|_| self.data.quote_first_prompt)
            .map(|run| super::queue::format_quote(&run.prompt, cx));
        self.data.quote_first_prompt = false;
        let first_prompt = first_prompt.map(|quote| format!("\n{quote}")).unwrap_or_default();
        self.post_text(&thread, "hello", &format!("{}\n{hint}{first_prompt}", self.format_intro()), cx);
    }

    fn bind(&mut self, origin: &Origin, thread: ThreadState, cx: &mut Context) {
        let Conversation { id, kind } = &origin.conversation;
        let channel = kind.get_parent().unwrap_or(id).clone();
        let is_in_direct_thread =
            kind.is_direct() && (kind.get_parent().is_some() || !matches!(thread, ThreadState::Open { .. }));
        let (account, limits) = (origin.destination.conversation.account.clone(), &self.profile.admin_limits);
        let [idle, max_age] = [limits.idle, limits.max_age]
            .map(|limit| limit.map_or(TimeoutOverride::Inherit, |_| TimeoutOverride::Override(limit)));
        self.data.may_rename = !matches!(thread, ThreadState::Open { .. }) && self.spec.label.is_none();
        self.set_binding(
            Some(Binding {
                account,
                channel,
                thread,
                format: origin.destination.format,
                bound_at: cx.now,
                idle,
                max_age,
                is_in_direct_thread,
            }),
            cx,
        );
    }

    pub(super) fn unbind(&mut self, cx: &mut Context) {
        self.set_binding(None, cx);
    }

    pub(super) fn set_binding(&mut self, binding: Option<Binding>, cx: &mut Context) {
        self.binding.clone_from(&binding);
        cx.write(Write::Binding { session: self.key.clone(), binding });
    }
}
