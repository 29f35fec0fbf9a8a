//! Derives a command's exit status from the events of a run.

use std::collections::HashMap;

use threadbound_gateway::core::event::{ALLOWED_PREFIX, AUTO_DENIED_PREFIX, ChoiceKind, Event, Outcome};
use threadbound_gateway::core::id::ApprovalId;

use crate::terminal::exit::Exit;

#[derive(Default)]
pub(crate) struct RunStatus {
    open_approvals: HashMap<ApprovalId, Vec<ChoiceKind>>,
    has_denied_approval: bool,
    has_granted_approval: bool,
}

impl RunStatus {
    /// Returns the run's result at its final event.
    pub(crate) fn observe_event(&mut self, event: &Event) -> Option<Result<(), Exit>> {
        match event {
            Event::RunStarted => *self = Self::default(),
            // One with a hint is a question, which asks for no permission.
            Event::ApprovalRequested { approval } if approval.hint.is_none() => {
                let kinds = approval.choices.iter().map(|choice| choice.kind).collect();
                self.open_approvals.insert(approval.id.clone(), kinds);
            }
            Event::ApprovalResolved { id, choice, .. } => {
                let kinds = self.open_approvals.remove(id)?;
                match choice.and_then(|index| kinds.get(index)) {
                    None | Some(ChoiceKind::RejectOnce | ChoiceKind::RejectAlways) => self.has_denied_approval = true,
                    Some(_) => self.has_granted_approval = true,
                }
            }
            Event::Notice { text, .. } => {
                self.has_granted_approval |= text.starts_with(ALLOWED_PREFIX);
                self.has_denied_approval |= text.starts_with(AUTO_DENIED_PREFIX);
            }
            Event::RunEnded { outcome, incomplete } => return Some(self.classify_outcome(outcome, *incomplete)),
            _ => {}
        }
        None
    }

    fn classify_outcome(&self, outcome: &Outcome, incomplete: bool) -> Result<(), Exit> {
        let has_unmet_approval = self.has_denied_approval || !self.open_approvals.is_empty();
        match outcome {
            Outcome::Failed { .. } => Err(Exit::Failed),
            Outcome::Cancelled => Err(Exit::Cancelled),
            Outcome::Completed if incomplete => Err(Exit::Incomplete),
            Outcome::Completed if has_unmet_approval && !self.has_granted_approval => Err(Exit::Denied),
            Outcome::Completed => Ok(()),
        }
    }
}
