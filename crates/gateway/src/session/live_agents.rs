//! The sessions whose agent runs on this node, as last committed. It lets a stop request find its agent while the store
//! cannot be read.

use std::collections::BTreeMap;
use std::sync::Mutex;

use threadbound_core::id::SessionKey;
use threadbound_core::request::Action;
use threadbound_core::request::stop::{LiveAgent, LiveTurn, find_interrupted_agent};
use threadbound_core::session::Session;

use crate::common::tasks::lock;

#[derive(Default)]
pub(crate) struct LiveAgents(Mutex<BTreeMap<SessionKey, LiveAgent>>);

impl LiveAgents {
    /// `session` must be in its committed state.
    pub(super) fn update(&self, session: &Session) {
        match session.describe_live_agent() {
            Some(agent) => lock(&self.0).insert(session.key.clone(), agent),
            None => lock(&self.0).remove(&session.key),
        };
    }

    pub(super) fn remove(&self, key: &SessionKey) {
        lock(&self.0).remove(key);
    }

    pub(crate) fn list_turns(&self) -> Vec<(SessionKey, LiveTurn)> {
        lock(&self.0).iter().filter_map(|(key, agent)| Some((key.clone(), agent.turn.clone()?))).collect()
    }

    /// Returns the session called `name`, if `action` would interrupt its agent.
    pub(crate) fn find_interrupted(&self, name: &str, action: &Action) -> Option<SessionKey> {
        find_interrupted_agent(&lock(&self.0), name, action).cloned()
    }
}
