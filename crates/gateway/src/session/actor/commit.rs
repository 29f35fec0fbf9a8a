//! When the actor commits, and what it does once a commit is durable.

use std::time::Duration;

use threadbound_core::effects::{Effects, Write};
use threadbound_core::event::{Event, EventRecord};
use threadbound_core::time::Timestamp;
use threadbound_store::tables::sessions::{self, Snapshot};

use super::{DirtyState, SessionActor};
use crate::session::committer::SessionChanges;
use crate::session::log::log_transitions;
use crate::session::message::NotCommitted;

/// The maximum number of agent events that wait for a commit, however small each is.
const MAX_UNCOMMITTED_EVENTS: usize = 16_384;
/// Output is committed once it reaches this size, since a larger commit would delay other sessions.
const MAX_UNCOMMITTED_BYTES: usize = 512 << 10;

impl SessionActor<'_> {
    /// Streamed output is committed in batches, and anything that a caller waits for immediately. Returns `None` if
    /// nothing is uncommitted.
    pub(super) fn get_commit_deadline(&self) -> Option<Timestamp> {
        let batch = &self.runtime_config.settings.acp.control_plane.checkpoint;
        let must_commit_now = self.effects.commit_now
            || (!self.session.is_home_offline() && self.backend.as_ref().is_ok_and(|backend| backend.wants_commit()));
        match self.dirty_state {
            _ if must_commit_now || count_output_bytes(&self.effects.writes) >= MAX_UNCOMMITTED_BYTES => {
                Some(Timestamp::default())
            }
            // Consecutive text chunks are stored as one event.
            DirtyState::Events(event_count)
                if self.effects.writes.len() >= batch.flush_every_events.get()
                    || event_count >= MAX_UNCOMMITTED_EVENTS =>
            {
                Some(Timestamp::default())
            }
            DirtyState::Clean if self.effects.writes.is_empty() && !self.effects.dirty => None,
            _ => Some(self.committed_at.min(self.handles.clock.now()) + Duration::from_millis(batch.flush_every_ms)),
        }
    }

    pub(super) async fn commit(&mut self) -> Result<(), NotCommitted> {
        if let Ok(backend) = &mut self.backend
            && !self.session.is_home_offline()
        {
            backend.prepare_commit().await;
        }
        let (key, now) = (self.session.key.clone(), self.handles.clock.now());
        self.session.render(&mut self.runtime_config.build_context(now, &self.session.spec.backend, &mut self.effects));
        let listing = self.handles.jobs.list_turn_start(&mut self.session);
        let next_effects = Effects { wake_at: self.effects.wake_at, ..Effects::default() };
        let Effects { writes, typing, metrics: metric_events, .. } = std::mem::replace(&mut self.effects, next_effects);
        let resume_id = self.backend.as_ref().ok().and_then(|backend| backend.get_resume_id());
        let snapshot = Snapshot::from_session(&self.session, self.get_handle()).with_resume_id(resume_id);
        let creation = (self.dirty_state == DirtyState::NewSession).then(|| {
            let parent = self.session.profile.parent_link.as_ref().map(|parent_link| parent_link.parent.clone());
            (self.session.spec.clone(), parent)
        });
        let changes = SessionChanges { key, epoch: self.epoch, creation, writes, now };
        let written = self.handles.committer.commit(changes, move |tx| sessions::save(tx, &snapshot, now)).await;

        listing.await;
        if let Ok(writes) = &written {
            self.apply_committed_effects(writes);
            for metric_event in metric_events {
                self.handles.metrics.record(&self.session.spec.backend, metric_event);
            }
            if let Some(conversation) = typing {
                self.handles.committer.show_typing(conversation);
            }
            (self.dirty_state, self.committed_at) = (DirtyState::Clean, now);
        }
        let written = written.map(drop).map_err(NotCommitted::from);
        for (reply_tx, committed_result) in self.pending_replies.drain(..) {
            let _ = reply_tx.send(written.clone().map(|()| committed_result));
        }
        written
    }

    fn apply_committed_effects(&mut self, writes: &[Write]) {
        // On a proxy node, agent commands stay in the handle until the home node executes them.
        if let Ok(backend) = &mut self.backend
            && !self.session.is_home_offline()
        {
            backend.committed();
        }
        if let Some(warm_agent) = self.warm_agent.take() {
            warm_agent.confirm_adoption();
        }
        self.handles.metrics.record_charges(writes);
        self.handles.committer.publish(&self.session.key, writes);
        self.handles.live_agents.update(&self.session);
        log_transitions(&self.session, std::mem::replace(&mut self.committed_state, self.session.state()), writes);
        if !self.session.has_process() && !self.session.should_start_agent() {
            self.report_slot_state(None);
        }
    }
}

fn count_output_bytes(writes: &[Write]) -> usize {
    let count_bytes = |write: &Write| match write {
        Write::Event { event: EventRecord { event: Event::Text { text } | Event::Thought { text }, .. }, .. } => {
            text.len()
        }
        Write::Event { event: EventRecord { event: Event::SubagentText { text, .. }, .. }, .. } => text.len(),
        Write::BlobChunk(chunk) => chunk.bytes.len(),
        _ => 0,
    };
    writes.iter().map(count_bytes).sum()
}
