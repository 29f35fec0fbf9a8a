//! Reopening a closed session. It keeps its key, its history, its agent's context and its branch.

use super::context::Context;
use super::lifecycle::BindTarget;
use super::state::{Lifecycle, Session};
use crate::access::policy::{self, Operation};
use crate::agent::profile::Checkout;
use crate::command::Mode;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::Event;
use crate::request::{Reply, RequestContext};
use crate::text;

impl Session {
    /// The caller has checked that no other session has its label, or the request's thread.
    pub(super) fn reopen(&mut self, request: &RequestContext, cx: &mut Context) -> Result<Reply, UserError> {
        self.check_reopen(request, cx)?;
        cx.write(Write::Reopen(self.key.clone()));
        // A oneshot session would close again immediately.
        (self.spec.mode, self.last_error) = (Mode::Persistent, None);
        (self.data.lifecycle, self.data.failure_count) = (Lifecycle::Creating, 0);
        self.data.spawned_from = request.origin.as_ref().map(|origin| origin.destination.clone());
        self.data.project.reopen_count += 1;
        let notice = format!("Reopened by {}.", text::escape_markdown(&request.requester.name));
        self.record_event(None, Event::from_notice(notice), cx);

        // The close removed the snapshots.
        self.data.handoff.rewind = None;
        if let Some(checkout) = &mut self.profile.checkout {
            *checkout =
                Checkout { worktree: checkout.worktree.take(), check: checkout.check.take(), ..Checkout::default() };
            if let Some(worktree) = checkout.worktree.as_mut().filter(|worktree| worktree.merged_commit.is_some()) {
                worktree.source.head_ref = None;
            }
        }
        self.queue_worktree_creation(cx);
        let bind_target = match request.origin.as_ref().map(|origin| &origin.conversation.kind) {
            Some(kind) if kind.can_have_threads() => BindTarget::ThreadOnNewMessage,
            Some(_) => BindTarget::Here,
            None => BindTarget::Unbound,
        };
        let title = self.profile.title.clone();
        self.bind_initial(bind_target, title.as_deref(), request, cx);
        let text = format!("Reopened: {}", self.format_intro());
        Ok(Reply { suppress_reply: request.origin.is_some(), ..Reply::from_text(text) })
    }

    fn check_reopen(&self, request: &RequestContext, cx: &Context) -> Result<(), UserError> {
        policy::check_enabled(cx.config, Operation::Spawn)?;
        if let Some(account) =
            request.origin.as_ref().and_then(|origin| cx.accounts.get(&origin.destination.conversation.account))
        {
            policy::check_enabled(cx.config, Operation::Bind(account))?;
        }
        let key = &self.key;
        let (code, problem, fix) = if self.data.is_deleted {
            (Code::SessionNotFound, "was deleted", "Start another with `/acp spawn`.".into())
        } else if !self.is_closed() {
            (
                Code::InvalidCommand,
                "is not closed",
                format!("`/focus {key}` moves it to the thread that you send it in."),
            )
        } else if self.has_process() || !self.data.jobs.is_empty() {
            (Code::SessionBusy, "is still closing", "Try again when its worktree has been cleaned up.".into())
        } else {
            return Ok(());
        };
        Err(UserError::new(code, format!("Session `{key}` {problem}."), fix))
    }
}
