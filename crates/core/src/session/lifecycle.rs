//! Spawning, resetting and closing. Each is one transition, and so one transaction.

use serde::{Deserialize, Serialize};

use super::context::Context;
use super::delegation_state::InitialDelegation;
use super::state::{Lifecycle, Session, SessionData, SessionSpec};
use crate::access::policy;
use crate::agent::profile::Profile;
use crate::agent::{AgentCommand, StartMode};
use crate::effects::MetricEvent;
use crate::error::UserError;
use crate::event::{Event, Outcome};
use crate::id::{ConversationId, SessionKey};
use crate::pull_request::ForgeSource;
use crate::request::{Reply, RequestContext};
use crate::text;
use crate::usage::ledger::SCHEDULED_NAME_SUFFIX;
use crate::view::{RequestResult, render};
use crate::workspace::changes::Worktree;

/// The parameters of a new session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpawnParams {
    pub spec: SessionSpec,
    pub profile: Profile,
    #[serde(rename = "seat")]
    pub bind_target: BindTarget,
    pub prompt: Option<String>,
    /// `None` for the config's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permissions: Option<crate::config::Permissions>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forge_source: Option<Box<ForgeSource>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delegation: Option<Box<InitialDelegation>>,
}

/// The conversation that a new session is bound to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum BindTarget {
    Unbound,
    /// The conversation of the request.
    Here,
    /// A thread on the request's message, with its id if that is predictable.
    ThreadOnMessage(Option<ConversationId>),
    /// A thread on a message that the bot posts, since a slash command leaves none.
    #[serde(rename = "ThreadOnAnchor")]
    ThreadOnNewMessage,
}

pub(super) enum CloseNotice {
    Text(String),
    Failed(UserError),
    /// The thread is deleted, or archived and a message would reopen it.
    Silent,
}

impl Session {
    pub fn spawn(key: SessionKey, params: SpawnParams, request: &RequestContext, cx: &mut Context) -> (Self, Reply) {
        let SpawnParams { permissions, spec, profile, bind_target, prompt, forge_source, delegation } = params;
        let spawned_from = request.origin.as_ref().map(|origin| origin.destination.clone());
        let worktree = profile.checkout.as_ref().and_then(|checkout| checkout.worktree.as_ref());
        let is_untrusted = worktree.is_some_and(|worktree| worktree.source.is_untrusted);
        let spawned_by = (profile.parent_link.is_some() || is_untrusted).then(|| request.requester.clone());
        let data = SessionData { spawned_from, spawned_by, ..SessionData::default() };
        let mut session = Self { profile, data, ..Self::new(key, spec) };
        let is_owner = request.requester.identity.is_some() && request.requester.id() == session.spec.owner;
        let owner_name = request.requester.name.trim_end_matches(SCHEDULED_NAME_SUFFIX);
        session.profile.owner_name = is_owner.then(|| owner_name.into());
        session.record_event(
            None,
            Event::Spawned { agent: session.spec.agent.clone(), cwd: session.spec.cwd.clone() },
            cx,
        );
        if let Some(source) = forge_source {
            session.apply_forge_source(*source);
        }
        session.apply_initial_permissions(permissions, cx);
        session.queue_worktree_creation(cx);
        session.begin_fork(cx);
        let prompt = prompt.map(|text| session.sanitize_first_prompt(text, cx));
        let topic = prompt.as_deref().or(delegation.as_ref().and_then(|delegation| delegation.get_race_prompt()));
        let title = session.profile.title.clone();
        session.bind_initial(bind_target, topic.or(title.as_deref()), request, cx);
        if let Some(delegation) = delegation {
            session.start_initial_delegation(*delegation, request, cx);
        }

        // The session is created even if its first prompt is rejected, as it is when dispatch is disabled.
        let mut reply = match prompt.map(|text| session.handle_prompt(request, text, cx)) {
            Some(Err(error)) => {
                Reply::from_text(format!("{}\n{}", session.format_intro(), render::format_error(&error)))
            }
            Some(Ok(reply)) => {
                Reply { result: RequestResult { text: session.format_intro(), ..reply.result }, ..Reply::silent() }
            }
            None => Reply { suppress_reply: true, ..Reply::from_text(session.format_intro()) },
        };
        reply.result.session = Some(session.key.clone());
        session.finish_request(request, &Ok(reply.clone()), cx);
        (session, reply)
    }

    pub(super) fn reset(&mut self, request: &RequestContext, cx: &mut Context) -> Result<Reply, UserError> {
        self.require_no_runs("Clearing the context")?;
        self.reset_context(StartMode::Fresh, cx);
        self.data.asides = Default::default();
        Ok(self.post_and_reply(request, "Context cleared: the agent no longer has this conversation's history.", cx))
    }

    pub(super) fn reset_context(&mut self, start_mode: StartMode, cx: &mut Context) {
        self.discard_context(start_mode, cx);
        self.drop_continuation(cx);
        self.cancel_handoff();
        self.record_event(None, Event::Reset, cx);
    }

    pub(super) fn discard_context(&mut self, start_mode: StartMode, cx: &mut Context) {
        self.stop_agent(None, cx);
        self.clear_previous_turn(cx);
        let data = &mut self.data;
        (data.start_mode, data.failure_count, data.resume_session_id, data.next_prompt_note) =
            (start_mode, 0, None, None);
        self.data.cost.reset_context_usage(&mut self.profile.usage);
        if self.data.lifecycle == Lifecycle::LastRunFailed {
            self.data.lifecycle = Lifecycle::Active;
        }
    }

    /// Unlike [`Self::require_no_runs`], it also refuses a held queue.
    pub(super) fn require_empty_queue(&self, operation: &str) -> Result<(), UserError> {
        if self.has_runs() {
            Err(policy::session_busy_error(&self.key, operation))
        } else {
            self.require_no_runs(operation)
        }
    }

    pub(super) fn require_no_runs(&self, operation: &str) -> Result<(), UserError> {
        self.require_settled_context()?;
        if self.has_active_runs() || self.is_thread_pending() {
            Err(policy::session_busy_error(&self.key, operation))
        } else {
            Ok(())
        }
    }

    pub(super) fn handle_close_request(&mut self, request: &RequestContext, cx: &mut Context) -> Reply {
        if self.is_closed() {
            return Reply::from_text(format!("Session `{}` is already closed.", self.key));
        }
        let suppress_reply = self.is_request_from_thread(request) && self.thread_destination().is_some();
        let text = format!("Session `{}` is closed.", self.key);
        self.close(CloseNotice::Text(text.clone()), cx);
        let worktree_note = self.worktree().map(Worktree::format_close_note);
        Reply { suppress_reply, ..Reply::from_text(text + &worktree_note.unwrap_or_default()) }
    }

    pub(super) fn close_if_finished(&mut self, cx: &mut Context) {
        match &self.data.lifecycle {
            Lifecycle::InitFailed(error) if !self.is_thread_pending() => {
                self.close(CloseNotice::Failed(error.clone()), cx)
            }
            Lifecycle::Active | Lifecycle::LastRunFailed if self.is_oneshot_used() && self.is_quiescent(cx) => {
                self.close(CloseNotice::Text("This oneshot session is closed.".into()), cx);
            }
            _ => self.check_expiry(cx),
        }
    }

    /// Returns `true` if closing the session now would interrupt nothing.
    pub(super) fn is_quiescent(&self, cx: &mut Context) -> bool {
        !self.has_work()
            && !self.has_pending_agent_request()
            && self.data.jobs.is_empty()
            && !self.is_delegation_pending()
            && self.data.publication.tasks.is_empty()
            && self.is_quiet_period_over(cx)
    }

    pub(super) fn close(&mut self, notice: CloseNotice, cx: &mut Context) {
        if self.is_closed() {
            return;
        }
        let thread = self.thread_destination();
        let error = match &notice {
            CloseNotice::Failed(error) => Some(error.clone()),
            CloseNotice::Text(_) | CloseNotice::Silent => None,
        };
        let outcome = error.clone().map_or(Outcome::Cancelled, |error| Outcome::Failed { error });
        let dropped_count = self.queue.len();
        if let (Lifecycle::Creating | Lifecycle::InitFailed(_), Some(error)) = (&self.data.lifecycle, &error) {
            cx.record_metric(MetricEvent::Spawn(Err(error.code)));
        }
        cx.send_command(AgentCommand::DeleteState);
        match error {
            Some(_) => self.end_turn_without_notice(outcome.clone(), cx),
            None => self.stop_now(cx),
        }
        self.clear_queue(&outcome, cx);
        self.abort_project_jobs(!matches!(notice, CloseNotice::Silent), cx);
        self.resolve_all_approvals(cx);
        self.stop_agent(None, cx);
        self.close_pull_request(matches!(notice, CloseNotice::Silent), cx);
        self.close_delegations(!matches!(notice, CloseNotice::Silent), cx);
        self.unbind(cx);
        (self.data.lifecycle, self.data.listing, self.profile.expiry) = (Lifecycle::Closed, None, None);
        self.queue_checkout_release(thread.clone().filter(|_| !matches!(notice, CloseNotice::Silent)));
        self.clear_previous_turn(cx);
        self.last_error = error.clone().or(self.last_error.take());
        self.record_event(None, Event::Closed { error }, cx);

        let (destination, text) = match notice {
            CloseNotice::Text(text) => (thread, text),
            CloseNotice::Failed(error) => (thread.or(self.data.spawned_from.clone()), render::format_error(&error)),
            CloseNotice::Silent => return,
        };
        if let Some(destination) = destination {
            let dropped_note = (dropped_count > 0)
                .then(|| format!("\n{} did not run.", text::format_count(dropped_count, "queued prompt")));
            self.post_text(&destination, "closed", &(text + &dropped_note.unwrap_or_default()), cx);
        }
    }
}
