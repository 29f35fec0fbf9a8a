//! Accepting, steering and cancelling prompts.

use std::time::Duration;

use super::context::Context;
use super::state::{ProcessState, Session, Turn, TurnState};
use crate::access::policy::{self, Operation, not_owner_error};
use crate::agent::{AgentCommand, SubmitMode};
use crate::config::Acp;
use crate::effects::{MetricEvent, Write};
use crate::error::{Code, UserError};
use crate::event::{Event, Outcome};
use crate::id::RunId;
use crate::request::{InputKind, Reply, RequestContext};
use crate::run::{Prompt, Run};
use crate::text;
use crate::view::RequestResult;

pub const MAX_PROMPT_BYTES: usize = 1 << 20;
/// A prompt that waited longer than this for a gateway needs confirmation before it runs.
const STALE_PROMPT_AGE: Duration = Duration::from_secs(24 * 3600);
/// How long a prompt is held for the cancel that was fetched after it.
const CANCEL_HOLD_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_QUOTE_UNITS: usize = 600;

/// The checks on a prompt that do not depend on the session.
pub fn check_prompt_allowed(config: &Acp, text: &str) -> Result<(), UserError> {
    policy::check_enabled(config, Operation::Dispatch)?;
    check_prompt_size(text)
}

pub fn check_prompt_size(text: &str) -> Result<(), UserError> {
    if text.len() > MAX_PROMPT_BYTES {
        let cause = format!("The prompt is {} bytes long, and the limit is {MAX_PROMPT_BYTES}.", text.len());
        return Err(UserError::new(Code::LimitReached, cause, "Put the text in a file, and send its path."));
    }
    Ok(())
}

impl Session {
    pub(super) fn handle_prompt(
        &mut self,
        request: &RequestContext,
        text: String,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        if let Some(result) = self.answer_with_message(request, &text, cx) {
            return result;
        }
        if self.is_oneshot_used() {
            let fix = "Start another session with `/acp spawn`, or redirect this one with `/acp steer`.";
            return Err(UserError::new(Code::SessionBusy, "A oneshot session accepts only one prompt.", fix));
        }
        let prompt = self.validate_prompt(request, text, cx)?;
        if is_stale(request, cx) {
            return self.confirm_stale_prompt(prompt, cx);
        }
        let run = self.enqueue(prompt.clone(), self.is_remedy_prompt(&prompt.text), has_pending_cancel(request), cx);
        self.record_user_prompt();
        self.retry_for_prompt(cx);
        Ok(self.build_accepted_reply(request, &prompt, run, "Queued.", cx))
    }

    pub(super) fn handle_steer(
        &mut self,
        request: &RequestContext,
        text: String,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let prompt = self.validate_prompt(request, text, cx)?;
        if is_stale(request, cx) {
            return self.confirm_stale_prompt(prompt, cx);
        }
        let supports_steering = matches!(self.data.process, ProcessState::Ready(capabilities) if capabilities.steer)
            && !self.is_home_offline();
        let active_turn =
            self.data.turn.as_ref().filter(|turn| matches!(turn.state, TurnState::Sent { .. } | TurnState::Working));
        match active_turn.map(|turn| turn.run.clone()) {
            Some(run) if supports_steering && !has_pending_cancel(request) => {
                let mut attachments = prompt.attachments.clone();
                self.append_sender(&prompt, &mut attachments, cx);
                cx.send_command(AgentCommand::Submit {
                    run: run.clone(),
                    mode: SubmitMode::Steer,
                    content: attachments.build_content(&prompt.text),
                });
                self.data.steers.push_back(prompt.clone());
                let full_text = prompt.attachments.build_content(&prompt.text).format_with_paths();
                self.record_event(
                    Some(&run),
                    Event::Steered { text: cx.redact(&full_text), requester: prompt.requester.name.clone() },
                    cx,
                );
                Ok(self.build_accepted_reply(request, &prompt, run, "Sent into the running turn.", cx))
            }
            _ => {
                let run = self.enqueue_priority(prompt.clone(), has_pending_cancel(request), cx);
                self.retry_for_prompt(cx);
                Ok(self.build_accepted_reply(request, &prompt, run, "It runs next.", cx))
            }
        }
    }

    pub(super) fn handle_steer_result(&mut self, accepted: bool, cx: &mut Context) {
        match self.data.steers.pop_front() {
            Some(_) if accepted => self.end_answer_message(cx),
            Some(declined) => drop(self.enqueue_priority(declined, false, cx)),
            None => {}
        }
    }

    /// Interrupts the running turn, unless that is an earlier steer still waiting to be sent.
    fn enqueue_priority(&mut self, prompt: Prompt, is_held: bool, cx: &mut Context) -> RunId {
        if self.data.turn.as_ref().is_some_and(|turn| !matches!(turn.state, TurnState::Waiting { .. })) {
            self.cancel_turn(cx);
        }
        self.enqueue(prompt, true, is_held, cx)
    }

    pub(super) fn validate_prompt(
        &self,
        request: &RequestContext,
        text: String,
        cx: &Context,
    ) -> Result<Prompt, UserError> {
        check_prompt_allowed(cx.config, &text)?;
        if text.trim().is_empty() && request.attachments().is_empty() {
            return Err(UserError::new(Code::InvalidCommand, "The prompt is empty.", "Say what the agent should do."));
        }
        self.check_queue_capacity(cx)?;
        Ok(request.build_prompt(text))
    }

    pub(super) fn check_queue_capacity(&self, cx: &Context) -> Result<(), UserError> {
        let max_runs = cx.config.runtime.max_inflight_runs.get();
        if self.queue.len() + self.data.steers.len() + usize::from(self.data.turn.is_some()) < max_runs {
            return Ok(());
        }
        Err(UserError::new(
            Code::LimitReached,
            format!(
                "The prompt was not run: the session's queue is full (`acp.runtime.maxInflightRuns` is {max_runs})."
            ),
            "Send it again when a turn has ended.",
        ))
    }

    pub(super) fn enqueue(&mut self, prompt: Prompt, is_priority: bool, is_held: bool, cx: &mut Context) -> RunId {
        self.data.run_count += 1;
        let number = self.data.run_count;
        let id = RunId::new(&self.key, number);
        let full_text = prompt.attachments.build_content(&prompt.text).format_with_paths();
        let queued = Event::RunQueued { text: cx.redact(&full_text), requester: prompt.requester.name.clone() };
        let (not_before, has_queued_reaction) =
            (is_held.then(|| cx.now + CANCEL_HOLD_TIMEOUT), self.has_runs() && !is_priority);
        let run = Run {
            id: id.clone(),
            number,
            prompt,
            is_priority,
            not_before,
            queued_at: cx.now,
            has_queued_reaction,
            needs_refetch: false,
        };
        run.set_queued_reaction(true, cx);
        cx.write(Write::RunQueued(run.clone()));
        self.record_event(Some(&id), queued, cx);
        let index =
            if is_priority { self.queue.iter().take_while(|run| run.is_priority).count() } else { self.queue.len() };
        self.queue.insert(index, run);
        id
    }

    /// Quotes the prompt in the thread, unless it was typed there.
    fn build_accepted_reply(
        &self,
        request: &RequestContext,
        prompt: &Prompt,
        run: RunId,
        text: &str,
        cx: &mut Context,
    ) -> Reply {
        let in_thread = self.is_request_from_thread(request);
        let is_typed = request.origin.as_ref().is_some_and(|origin| origin.input_kind == InputKind::Typed);
        if let Some(thread) = self.thread_destination().filter(|_| !(in_thread && is_typed)) {
            self.post_text(&thread, "quote", &format_quote(prompt, cx), cx);
        }
        let result = RequestResult {
            run: Some(run),
            text: self.format_offline_notice().unwrap_or_else(|| text.into()),
            ..RequestResult::default()
        };
        Reply {
            result,
            suppress_reply: (in_thread || self.binding.is_none()) && !self.is_home_offline(),
            content: None,
        }
    }

    /// Cancels the named run, or else the active one or the next to start. The rest of the queue stays.
    pub(super) fn cancel(
        &mut self,
        request: &RequestContext,
        run: Option<RunId>,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let is_requested = |id: &RunId| run.as_ref().is_none_or(|run| run == id);
        let active = self.data.turn.as_ref().filter(|turn| is_requested(&turn.run));
        let queued = self.queue.iter().position(|run| is_requested(&run.id));
        let (id, requester, destination) = match (active, queued.map(|index| &self.queue[index])) {
            (Some(turn), _) => (turn.run.clone(), &turn.requester, turn.destination()),
            (None, Some(run)) => (run.id.clone(), &run.prompt.requester, self.get_prompt_destination(&run.prompt)),
            (None, None) if run.is_some() => return Ok(Reply::from_text("That turn has already ended.")),
            (None, None) => return Ok(Reply::from_text("Nothing is running.")),
        };
        if !request.requester.is_owner_or_admin(&requester.id()) && !self.is_owner_or_admin(&request.requester) {
            return Err(not_owner_error("turn"));
        }
        let offline_notice = self.format_offline_notice().filter(|_| active.is_some_and(Turn::has_reached_agent));
        match queued.filter(|_| active.is_none()).and_then(|index| self.queue.remove(index)) {
            Some(run) => {
                self.end_queued_run(&run, Outcome::Cancelled, cx);
                if let Some(destination) = &destination {
                    self.post_text(destination, "cancelled", "⏹️ Cancelled before it started.", cx);
                }
            }
            None => self.cancel_turn(cx),
        }
        self.queue.iter_mut().for_each(|run| run.not_before = None);
        let suppress_reply = request
            .origin
            .as_ref()
            .zip(destination.as_ref())
            .is_some_and(|(origin, destination)| origin.destination.conversation == destination.conversation);
        Ok(Reply {
            suppress_reply: suppress_reply && offline_notice.is_none(),
            result: RequestResult {
                run: Some(id),
                text: offline_notice.unwrap_or("Cancelled.".into()),
                ..RequestResult::default()
            },
            content: None,
        })
    }

    /// The caller posts one message about all the removed runs.
    pub(super) fn clear_queue(&mut self, outcome: &Outcome, cx: &mut Context) {
        while let Some(run) = self.queue.pop_front() {
            self.end_queued_run(&run, outcome.clone(), cx);
            if let Some(reply_to) = run.prompt.reply_to.filter(|_| self.binding.is_none()) {
                self.post_text(&reply_to, "unrun", "⏹️ A queued prompt did not run.", cx);
            }
        }
    }

    pub(super) fn end_run(&mut self, run: &RunId, outcome: Outcome, cx: &mut Context) {
        self.record_run_end(run, outcome, false, cx);
    }

    pub(super) fn record_run_end(&mut self, run: &RunId, outcome: Outcome, incomplete: bool, cx: &mut Context) {
        cx.write(Write::RunEnded(run.clone(), outcome.clone()));
        cx.record_metric(MetricEvent::Run(outcome.state()));
        self.report_to_parent(run, &outcome);
        self.record_assignment_outcome(&outcome, cx);
        self.finish_fix(run, &outcome);
        self.record_event(Some(run), Event::RunEnded { outcome, incomplete }, cx);
        cx.effects.commit_now = true;
    }
}

pub(super) fn format_quote(prompt: &Prompt, cx: &Context) -> String {
    let escaped_text = text::escape_markdown(&text::truncate(&cx.redact(&prompt.text), MAX_QUOTE_UNITS));
    format!("> {escaped_text}\n— {}", text::escape_markdown(&prompt.requester.name))
}

fn is_stale(request: &RequestContext, cx: &Context) -> bool {
    request.origin.as_ref().is_some_and(|origin| cx.now.since(origin.sent_at) > STALE_PROMPT_AGE)
}

fn has_pending_cancel(request: &RequestContext) -> bool {
    request.origin.as_ref().is_some_and(|origin| origin.has_pending_cancel)
}
