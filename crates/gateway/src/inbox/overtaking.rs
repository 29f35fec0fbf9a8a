//! Commits control messages and revisions while the front of their conversation's queue is slow.
//! [`preemption`] decides which control messages may overtake, and with what effect.

use std::convert::Infallible;
use std::time::Duration;

use threadbound_core::command::Command;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{Position, SessionKey};
use threadbound_core::request::{self, InputKind, Reply};
use threadbound_core::route::preemption::{self, Decision, PendingInput, Preemption, Target};
use threadbound_core::route::{self, Route};
use threadbound_store::tables::inbound;
use tokio::time::sleep;

use super::job::{AuthorizedMessage, Job};
use super::queue::EntryId;
use super::stored_state::StoredState;
use super::worker::Worker;
use crate::common::retry::compute_retry_delay;
use crate::requests::Plan;
use crate::session::NotCommitted;

/// How long the jobs ahead of a control message get to commit, so that a queue of fast jobs keeps its order.
const GRACE_PERIOD: Duration = Duration::from_millis(50);

impl Worker<'_> {
    pub(super) async fn process_out_of_order(&self) -> Infallible {
        let (mut changes, mut failures) = (self.queue.changes.subscribe(), 0);
        loop {
            let guard = self.queue.commit_lock.lock().await;
            self.forward_revisions().await;
            drop(guard);
            if !self.queue.list_overtaking_candidates().is_empty() {
                sleep(GRACE_PERIOD).await;
                if self.process_candidates().await.is_err() {
                    failures += 1;
                    sleep(compute_retry_delay(failures)).await;
                    continue;
                }
            }
            failures = 0;
            changes.notified().await;
        }
    }

    async fn process_candidates(&self) -> Result<(), NotCommitted> {
        let _guard = self.queue.commit_lock.lock().await;
        self.forward_revisions().await;
        for id in self.queue.list_overtaking_candidates() {
            let mut earlier = self.queue.list_through(id);
            let Some((_, Job::Message(control))) = earlier.pop() else { continue };
            match self.try_overtaking(id, &control, &earlier).await {
                Err(NotCommitted(error))
                    if error.code == Code::StoreUnavailable && control.input_kind == InputKind::Interaction =>
                {
                    self.queue.send_reply(id, request::format_reply(&Err(error)));
                    self.queue.remove(id);
                }
                result => result?,
            }
        }
        Ok(())
    }

    async fn try_overtaking(
        &self,
        id: EntryId,
        authorized: &AuthorizedMessage,
        earlier: &[(EntryId, Job)],
    ) -> Result<(), NotCommitted> {
        let (Some(control), Some(message)) = (authorized.control, route::merge_pieces(&authorized.pieces)) else {
            return Ok(());
        };
        let earlier_messages = || earlier.iter().filter_map(|(id, job)| Some((*id, job.as_message()?)));
        let earlier_pieces = || earlier_messages().flat_map(|(_, message)| &message.pieces);
        let state = self.read_state(earlier_pieces().chain([&message]).map(|piece| piece.id.clone()).collect()).await?;
        let (true, None, Ok(route @ Route::Command(_))) =
            (state.is_new(&message), state.supersede(&message), route::route(&message, &state.binding_state))
        else {
            self.queue.mark_handled(id);
            return Ok(());
        };
        let names_session = matches!(route, Route::Command(Command::Cancel { session: Some(_), .. }));
        let mut request = self.build_request_context(authorized, &message);
        self.attach_shown_approvals(&mut request, &route).await?;
        let mut plan = self.handles.planner.plan_request(&request, state.binding_state.session(), route).await;
        let target = self.resolve_target(&plan, state.binding_state.session(), names_session).await?;
        let pending: Vec<_> = earlier.iter().map(|(_, job)| classify_job(job, &state)).collect();

        let Some(origin) = &mut request.origin else { return Ok(()) };
        // The cursor must not pass the earlier messages, which are uncommitted.
        origin.position = Position::default();
        let mut outdated = Vec::new();
        match preemption::decide(control, &authorized.requester, target, &pending) {
            Decision::Defer => return Ok(()),
            Decision::Execute => {}
            Decision::ExecuteAndSupersede => {
                let sent_at = earlier_pieces().map(|piece| piece.sent_at).fold(message.sent_at, Ord::max);
                let preemption = Preemption { control, message: message.id.clone(), sent_at };
                let superseded =
                    earlier_messages().filter(|(_, message)| preemption.supersede(&message.pieces[0]).is_some());
                outdated.extend(superseded.map(|(id, _)| id));
                origin.preemption = Some(preemption);
            }
            Decision::Withdraw(index) => {
                let (id, job) = &earlier[index];
                let pieces = job.as_message().into_iter().flat_map(|prompt| &prompt.pieces);
                origin.merged_message_ids.extend(pieces.map(|piece| piece.id.clone()));
                outdated.push(*id);
                plan = Ok(Plan::Reply(Reply::from_text("⏹️ Cancelled before it started.")));
                // The prompt's author must see this too.
                origin.input_kind = InputKind::Typed;
            }
        }
        let is_public = origin.input_kind == InputKind::Typed;
        let committed_result = self.handles.executor.execute(&request, plan).await?;
        self.queue.mark_handled(id);
        self.queue.send_reply(id, request::format_reply(&committed_result).filter(|_| !is_public));
        if committed_result.is_ok() {
            self.queue.mark_outdated(&outdated);
        }
        Ok(())
    }

    async fn resolve_target(
        &self,
        plan: &Result<Plan, UserError>,
        bound_session: Option<&SessionKey>,
        names_session: bool,
    ) -> Result<Target, NotCommitted> {
        let Ok(Plan::SendAction(session, _)) = plan else {
            return Ok(Target::classify(None, bound_session, names_session));
        };
        let key = session.clone();
        let has_runs = self.handles.store.read(move |tx| inbound::has_unfinished_runs(tx, &key)).await?;
        Ok(Target::classify(Some((session, has_runs)), bound_session, names_session))
    }
}

fn classify_job(job: &Job, state: &StoredState) -> PendingInput {
    match job {
        Job::Backfill { .. } => PendingInput::Backfill,
        Job::Message(AuthorizedMessage { pieces, requester, .. }) => {
            let new_pieces: Vec<_> = pieces.iter().filter(|piece| state.is_new(piece)).cloned().collect();
            let message = route::merge_pieces(&new_pieces).filter(|message| state.supersede(message).is_none());
            message.map_or(PendingInput::Other, |message| {
                PendingInput::classify(&message, requester, &state.binding_state)
            })
        }
        _ => PendingInput::Other,
    }
}
