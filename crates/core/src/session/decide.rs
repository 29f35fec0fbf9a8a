//! The session's inputs, and the pass that advances its state after each of them.

use serde::{Deserialize, Serialize};

use super::context::Context;
use super::jobs::JobResult;
use super::lifecycle::CloseNotice;
use super::refetch::{RefetchRequest, RefetchResult};
use super::state::{ProcessState, Session};
use super::stored::BackgroundJob;
use super::stored_handoff::NativeFork;
use crate::access::policy::{not_owner_error, session_closed_error};
use crate::agent::profile::AgentOptions;
use crate::agent::{AgentEvent, Output};
use crate::chat::conversation::ConversationRef;
use crate::command::MemberCommand;
use crate::config::OnArchive;
use crate::delegation::DelegationCommand;
use crate::error::UserError;
use crate::event::Event;
use crate::id::{AccountId, AgentId, ConversationId, MessageId, NodeId};
use crate::network::Host;
use crate::pull_request::{OperationError, OperationResult, PullRequestAction, PullRequestCommand};
use crate::request::{Action, Reply, RequestContext};
use crate::usage::ledger::LedgerEntry;
use crate::view::{RequestResult, render};

/// Any input to a session other than a user's request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
    /// The session was just loaded from the store.
    #[serde(rename = "Restored")]
    Loaded,
    /// The session was loaded by a proxy node, since its home node is offline.
    #[serde(rename = "Stranded")]
    HomeOffline {
        home: NodeId,
        agent_ended: bool,
    },
    Tick,
    #[serde(skip)]
    Agent(Vec<AgentEvent>),
    /// The response to [`Session::should_start_agent`].
    #[serde(rename = "Clearance")]
    SlotGranted(Result<(), UserError>),
    /// Another session needs its agent slot.
    #[serde(rename = "MakeRoom")]
    Evict,
    /// An authorized user started typing in its thread.
    Typing,
    #[serde(rename = "Anchored")]
    RootPosted {
        #[serde(rename = "anchor")]
        root_message: MessageId,
        thread: Option<ConversationId>,
    },
    ThreadOpened(Result<ConversationId, UserError>),
    Archived(ConversationRef, OnArchive),
    Deleted(ConversationRef),
    Renamed(ConversationRef),
    /// The author edited a message, or deleted it if the text is `None`.
    #[serde(rename = "Revised")]
    MessageEdited(ConversationRef, MessageId, Option<String>),
    /// The account may have missed edits and deletions.
    Outage(AccountId),
    /// The answer to [`Session::get_refetch_request`].
    Refetched(RefetchRequest, RefetchResult),
    /// The response to [`Session::get_grant_query`].
    #[serde(skip)]
    HostGrants(Vec<Host>),
    /// The response to [`Session::needs_available_agents`].
    #[serde(skip)]
    AvailableAgents(Vec<AgentId>),
    /// The response to [`Session::get_ledger_query`].
    #[serde(skip)]
    Ledger(Vec<LedgerEntry>),
    /// The response to [`Session::get_handoff_query`].
    #[serde(skip)]
    Handoff(String),
    /// The response to [`Session::get_fork_query`].
    #[serde(skip)]
    ForkSourceChanged(bool),
    /// The response to [`Session::get_job_request`].
    #[serde(skip)]
    JobFinished(Result<JobResult, UserError>),
    /// The response to [`Session::get_pull_request_operation`].
    #[serde(skip)]
    OperationFinished(Box<Result<OperationResult, OperationError>>),
}

impl Session {
    pub fn handle_input(&mut self, input: Input, cx: &mut Context) {
        cx.effects.commit_now |= match &input {
            Input::Loaded
            | Input::HomeOffline { .. }
            | Input::Tick
            | Input::Evict
            | Input::Handoff(_)
            | Input::HostGrants(_)
            | Input::OperationFinished(_) => false,
            Input::Agent(events) => events.iter().any(|event| !matches!(event, AgentEvent::Output(_))),
            _ => true,
        };
        self.detect_backward_step(cx);
        match input {
            Input::Loaded => {
                self.mark_for_refetch(None);
                self.post_restore_notices(cx);
                self.on_disconnected(cx);
            }
            Input::HomeOffline { home, agent_ended } => {
                self.mark_turn_unobserved();
                self.handle_home_offline(home, agent_ended, cx);
            }
            Input::Tick => {}
            Input::AvailableAgents(agents) => self.set_available_agents(agents, cx),
            Input::Ledger(entries) => self.finish_budget_check(&entries, cx),
            Input::Handoff(text) => self.set_handoff_text(text),
            Input::ForkSourceChanged(has_changed) => self.verify_native_fork(has_changed, cx),
            Input::HostGrants(grants) => self.set_host_grants(grants, cx),
            Input::Agent(events) => events.into_iter().for_each(|event| self.handle_agent_event(event, cx)),
            Input::SlotGranted(slot) => {
                self.data.cost.record_agent_start();
                self.start_agent(slot, cx);
            }
            Input::Evict => self.suspend_if_idle(cx),
            Input::Typing => self.request_prewarm(cx),
            Input::RootPosted { root_message, thread } => self.handle_root_posted(root_message, thread, cx),
            Input::ThreadOpened(result) => self.handle_thread_opened(result, cx),
            Input::JobFinished(mut result) => {
                self.sanitize_job_result(&mut result, cx);
                self.finish_job(result, cx);
            }
            Input::MessageEdited(conversation, message, text) => {
                self.revise_aside(&conversation, &message, text.as_deref(), cx);
                self.apply_message_edit(&conversation, &message, text, cx)
            }
            Input::OperationFinished(result) => self.finish_operation(*result, cx),
            Input::Outage(account) => self.mark_for_refetch(Some(&account)),
            Input::Refetched(request, result) => self.finish_refetch(&request, result, cx),
            Input::Renamed(conversation) => self.data.may_rename &= !self.is_bound_to(&conversation),
            Input::Archived(conversation, _) | Input::Deleted(conversation) if !self.is_bound_to(&conversation) => {}
            Input::Archived(_, OnArchive::Sleep) => self.suspend_if_idle(cx),
            Input::Archived(_, OnArchive::Close) | Input::Deleted(_) => self.close(CloseNotice::Silent, cx),
        }
        self.advance(cx);
        self.restore_identifiers(cx);
    }

    /// Executes a request, and adds its idempotency record and its reply to the effects.
    pub fn handle_request(
        &mut self,
        request: &RequestContext,
        action: Action,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        self.detect_backward_step(cx);
        let (after, action) = (self.seq, self.sanitize_action(action, cx));
        self.track_user_activity(request, &action, cx);
        let result = self.authorize_action(request, &action).and_then(|()| match action {
            Action::Prompt(text) => self.handle_prompt(request, text, cx),
            Action::Steer(text) => self.handle_steer(request, text, cx),
            Action::Cancel(None) if self.has_only_delegation_to_cancel() => self.cancel_delegations(request, cx),
            Action::Cancel(None) if self.has_only_command_to_cancel() => self.cancel_command(request, cx),
            Action::Cancel(None) if self.has_only_tasks_to_cancel() => self.handle_task_cancel(request, cx),
            Action::Aside(text) => Ok(self.record_aside(request, &text, cx)),
            Action::Owners(command) => self.handle_owners_command(request, command, cx),
            Action::Cancel(run) => self.cancel(request, run, cx),
            Action::Close => Ok(self.handle_close_request(request, cx)),
            Action::Answer { approval, decision } => self.answer_approval(request, approval, decision, cx),
            Action::Focus => self.focus(request, cx),
            Action::Unfocus => self.unfocus(request, cx),
            Action::New => self.reset(request, cx),
            Action::Delete => Ok(self.delete(request, cx)),
            Action::Hold(command) => self.handle_hold_command(command, cx),
            Action::Queue(None) => Ok(self.list_queue(cx)),
            Action::Queue(Some(removal)) => self.remove_queued(request, removal, cx),
            Action::SetOption(change) => self.change_option(request, change, cx),
            Action::Reopen => self.reopen(request, cx),
            Action::Check => self.handle_check_request(request, cx),
            Action::SwitchAgent(agent) => self.handle_switch_request(request, agent, cx),
            Action::Rewind { position, keeps_files } => self.queue_rewind(request, position, keeps_files, cx),
            Action::Undo(None) if self.has_rewind_to_undo() => self.queue_rewind_undo(request, cx),
            Action::Undo(run) => self.queue_undo(request, run),
            Action::Rename(title) => self.rename(request, &title, cx),
            Action::AgentCommands => Ok(self.list_commands()),
            Action::Resume(id) => self.resume(request, id, cx),
            Action::SendFile { path, file, caption } => self.send_file(path, file, &caption, cx),
            Action::Delegate { command, number } => self.handle_delegation_command(request, command, number, cx),
            Action::DelegationMessage(message) => self.handle_delegation_message(request, *message, cx),
            Action::ChildReport(text) => self.handle_child_report(request, text, cx),
            Action::PullRequest(command) => self.handle_pull_request_command(request, command, cx),
            Action::ProposePullRequest(proposal) => self.propose_pull_request(proposal, cx),
            Action::Sleep => {
                self.stop_now(cx);
                Ok(Reply::from_text("The session is asleep."))
            }
        });
        let result = result.map(|reply| Reply {
            result: RequestResult { session: Some(self.key.clone()), after, ..reply.result },
            ..reply
        });
        self.finish_request(request, &result, cx);
        result
    }

    /// Renders the previews of all changes since the last commit. Call it just before each commit.
    pub fn render(&mut self, cx: &mut Context) {
        self.flush_renderers(cx);
    }

    pub(super) fn finish_request(
        &mut self,
        request: &RequestContext,
        result: &Result<Reply, UserError>,
        cx: &mut Context,
    ) {
        cx.effects.writes.extend(request.build_result_writes(result));
        cx.effects.commit_now = true;
        self.advance(cx);
        self.restore_identifiers(cx);
    }

    pub(super) fn authorize_action(&self, request: &RequestContext, action: &Action) -> Result<(), UserError> {
        let is_turn_requester =
            self.data.turn.as_ref().is_some_and(|turn| turn.requester.id() == request.requester.id());
        match action {
            // These check the ownership of the run or approval themselves.
            Action::Answer { .. } => Ok(()),
            // Only the gateway sends it.
            Action::DelegationMessage(_) => Ok(()),
            Action::Close | Action::Sleep | Action::Delete if self.is_closed() => Ok(()),
            _ if self.is_closed() && *action != Action::Reopen => Err(session_closed_error(&self.key)),
            Action::Cancel(_) | Action::Queue(Some(_)) | Action::ChildReport(_) => Ok(()),
            // Any authorized user may take part in a thread.
            Action::Prompt(_)
            | Action::Aside(_)
            | Action::Hold(_)
            | Action::Owners(MemberCommand::List)
            | Action::Queue(None)
            | Action::Delegate { command: DelegationCommand::ShowRace, .. }
            | Action::AgentCommands
                if self.is_request_from_thread(request) =>
            {
                Ok(())
            }
            Action::PullRequest(PullRequestCommand { action: PullRequestAction::Status, .. })
                if self.is_request_from_thread(request) =>
            {
                Ok(())
            }
            Action::Steer(_) if is_turn_requester => Ok(()),
            _ if self.is_owner_or_admin(&request.requester) => Ok(()),
            _ => Err(not_owner_error("session")),
        }
    }

    fn handle_agent_event(&mut self, event: AgentEvent, cx: &mut Context) {
        self.continue_after_denial(&event, cx);
        match self.sanitize_event(event, cx) {
            AgentEvent::Disconnected => self.on_disconnected(cx),
            AgentEvent::CaughtUp => self.on_reconnected(cx),
            // An agent that is being stopped still reports what its last turn used.
            AgentEvent::TokensUsed(token_count) => self.record_turn_tokens(token_count, cx),
            AgentEvent::Output(Output::Usage(mut usage)) if self.is_closed() => self.record_usage(&mut usage, cx),
            AgentEvent::Gone(exit) => {
                self.data.cost.record_agent_exit(matches!(self.data.process, ProcessState::Ready(_)));
                self.handle_agent_exit(exit, cx);
            }
            _ if self.is_closed() => {}
            AgentEvent::Stopped => self.stop_now(cx),
            AgentEvent::Ready { capabilities, replayed } => self.handle_agent_ready(capabilities, replayed, cx),
            AgentEvent::ContextForked => self.data.handoff.native_fork = Some(NativeFork::Unverified),
            AgentEvent::StartFailed(failure) => self.abort_start(failure, cx),
            AgentEvent::Output(output) => self.handle_output(output, cx),
            AgentEvent::Approval(permission) => self.handle_permission_request(permission, cx),
            AgentEvent::Questions(form) => self.begin_form(form, cx),
            AgentEvent::Settings(settings) => self.update_settings(settings, cx),
            AgentEvent::SettingChanged { key, value } => self.handle_setting_changed(key, value, cx),
            AgentEvent::Commands(commands) => {
                self.set_agent_options(AgentOptions { commands, ..self.agent_options.clone() }, cx)
            }
            AgentEvent::Title(title) => self.set_title(&title, cx),
            AgentEvent::Configured(result) => self.handle_configure_result(result, cx),
            AgentEvent::SessionsListed(result) => self.handle_session_list(result, cx),
            AgentEvent::Withdrawn { request } => self.withdraw_approval(&request, cx),
            AgentEvent::Steered { accepted } => self.handle_steer_result(accepted, cx),
            AgentEvent::BackgroundProcesses { running } => self.set_background_processes(running, cx),
            AgentEvent::WaitingHosts(waiting) => self.set_waiting_hosts(waiting),
            AgentEvent::Notice(text) => self.post_info(text, cx),
            AgentEvent::Done(result) => self.handle_turn_done(result, cx),
        }
    }

    pub(super) fn post_info(&mut self, text: String, cx: &mut Context) {
        self.post_notice(&format!("ℹ️ {text}"), Event::from_notice(text), cx);
    }

    pub(super) fn post_error(&mut self, error: UserError, cx: &mut Context) {
        let text = render::format_error(&error);
        self.post_notice(&text, Event::from_notice(&text), cx);
    }

    pub(super) fn post_notice(&mut self, display_text: &str, notice: Event, cx: &mut Context) {
        let turn = self.data.turn.as_ref().or(self.data.previous_turn.as_ref());
        let (run, destination) = (turn.map(|turn| turn.run.clone()), turn.and_then(|turn| turn.destination()));
        self.record_event(run.as_ref(), notice, cx);
        if let Some(destination) =
            destination.or_else(|| self.thread_destination()).filter(|_| !self.coalesce_notice(display_text, cx))
        {
            self.post_text(&destination, "notice", display_text, cx);
        }
    }

    fn advance(&mut self, cx: &mut Context) {
        cx.effects.wake_at = None;
        if self.is_home_offline() {
            return;
        }
        // No timeout applies until the agent's output from the disconnected period has been read.
        if self.check_reconnecting(cx) {
            return;
        }
        // Only now, so that a turn that finished during the outage is not recorded as cancelled.
        if cx.is_stopping {
            self.stop_now(cx);
        }
        self.expire_approvals(cx);
        self.close_if_finished(cx);
        self.advance_switch(cx);
        self.apply_pending_options(cx);
        self.advance_listing(cx);
        self.advance_refetch(cx);
        self.advance_project_jobs(cx);
        self.advance_pull_request(cx);
        self.advance_hold(cx);
        self.begin_next_turn(cx);
        self.advance_turn(cx);
        self.advance_hosts(cx);
        self.advance_turn_status(cx);
        self.check_process_timers(cx);
        self.advance_assignment(cx);
        if let Some(checkout) = &mut self.profile.checkout {
            let is_unrelated = |job: &BackgroundJob| job.is_abortable() || matches!(job, BackgroundJob::Delegation(_));
            checkout.snapshot_pending = !self.data.jobs.iter().all(is_unrelated);
        }
    }
}
