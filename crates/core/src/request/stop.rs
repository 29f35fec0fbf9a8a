//! Which agent a stop request would interrupt, decided without the store.

use std::collections::BTreeMap;

use super::Action;
use crate::access::principal::Principal;
use crate::chat::conversation::ConversationRef;
use crate::id::{RunId, SessionKey};
use crate::time::Timestamp;

/// A shorter prefix could be the label of a session that has no agent here.
const MIN_PREFIX_LENGTH: usize = 6;

/// What is known of a session whose agent is running.
#[derive(Clone, Debug)]
pub struct LiveAgent {
    pub(crate) label: Option<String>,
    pub(crate) active_run: Option<RunId>,
    /// `None` unless the active run answers in a conversation.
    pub turn: Option<LiveTurn>,
}

#[derive(Clone, Debug)]
pub struct LiveTurn {
    pub conversation: ConversationRef,
    pub started_at: Timestamp,
    /// The turn's requester, and the session's owner and co-owners.
    pub(crate) owners: Vec<String>,
}

impl LiveTurn {
    pub fn may_cancel(&self, requester: &Principal) -> bool {
        self.owners.iter().any(|owner| requester.is_owner_or_admin(owner))
    }
}

pub fn is_stop_request(action: &Action) -> bool {
    matches!(action, Action::Cancel(_) | Action::Close | Action::Sleep | Action::Delete)
}

/// Returns the session that has `name` as its key, label or unique key prefix, if `action` would interrupt its agent.
pub fn find_interrupted_agent<'a>(
    agents: &'a BTreeMap<SessionKey, LiveAgent>,
    name: &str,
    action: &Action,
) -> Option<&'a SessionKey> {
    let prefix = name.to_ascii_lowercase();
    let by_key = agents.iter().find(|(key, _)| key.as_str() == name);
    let by_label =
        agents.iter().find(|(_, agent)| agent.label.as_ref().is_some_and(|label| label.eq_ignore_ascii_case(name)));
    let mut by_prefix =
        agents.iter().filter(|(key, _)| prefix.len() >= MIN_PREFIX_LENGTH && key.as_str().starts_with(&prefix));
    let (key, agent) = by_key.or(by_label).or(by_prefix.next().filter(|_| by_prefix.next().is_none()))?;
    let is_interrupted = match action {
        Action::Cancel(None) => agent.active_run.is_some(),
        Action::Cancel(Some(run)) => {
            agent.active_run.as_ref().is_some_and(|active| active == run || active.short() == *run)
        }
        action => is_stop_request(action),
    };
    is_interrupted.then_some(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUSY: &str = "abcdef111111";
    const IDLE: &str = "abcdef222222";

    fn find(name: &str, action: Action) -> Option<String> {
        let busy = LiveAgent { label: Some("Build".into()), active_run: Some(RunId::new(&BUSY.into(), 2)), turn: None };
        let agents = BTreeMap::from([
            (BUSY.into(), busy),
            (IDLE.into(), LiveAgent { label: None, active_run: None, turn: None }),
        ]);
        find_interrupted_agent(&agents, name, &action).map(ToString::to_string)
    }

    #[test]
    fn a_session_is_found_by_key_label_or_unique_prefix() {
        for name in [BUSY, "build", "ABCDEF1"] {
            assert_eq!(find(name, Action::Close).as_deref(), Some(BUSY), "{name}");
        }
        for name in ["", "a", "abcdef", "other"] {
            assert_eq!(find(name, Action::Close), None, "{name}");
        }
    }

    #[test]
    fn a_cancel_interrupts_only_the_active_run() {
        let cancel_run = |number| Action::Cancel(Some(RunId::new(&BUSY.into(), number)));
        assert!(find(BUSY, Action::Cancel(None)).is_some() && find(BUSY, cancel_run(2)).is_some());
        assert_eq!(
            [find(BUSY, cancel_run(1)), find(BUSY, cancel_run(3)), find(IDLE, Action::Cancel(None))],
            [None, None, None]
        );
    }

    #[test]
    fn only_a_stop_request_ends_an_idle_agent() {
        for action in [Action::Close, Action::Sleep, Action::Delete] {
            assert_eq!(find(IDLE, action).as_deref(), Some(IDLE));
        }
        assert_eq!(find(IDLE, Action::New), None);
    }
}
