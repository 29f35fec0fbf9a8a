//! Shows a turn's approvals in its control message, one at a time and oldest first.

use super::context::Context;
use super::renderer::ControlState;
use super::state::Session;
use crate::command::format_allow_turn_command;
use crate::request::{Action, InputKind, RequestContext};

impl Session {
    pub(super) fn get_control_state(&mut self) -> Option<&mut ControlState> {
        Some(self.data.turn.as_mut()?.renderer.as_mut()?.control_mut())
    }

    /// Call it for each request, before it is executed.
    pub(super) fn track_user_activity(&mut self, request: &RequestContext, action: &Action, cx: &mut Context) {
        let Some((turn, origin)) = self.data.turn.as_mut().zip(request.origin.as_ref()) else { return };
        let Some(renderer) = turn
            .renderer
            .as_mut()
            .filter(|renderer| renderer.destination().conversation == origin.destination.conversation)
        else {
            return;
        };
        // A schedule or a child session acts in a user's name, but has no message.
        if turn.requester.id() == request.requester.id() && !origin.message.as_str().is_empty() {
            renderer.control_mut().postpone_mention(cx.now);
        }
        // On a platform without buttons, a reaction arrives as a typed answer that names its approval.
        if origin.input_kind == InputKind::Typed && !matches!(action, Action::Answer { approval: Some(_), .. }) {
            renderer.control_mut().mark_displaced();
            // The agent's text has paused at the approval, and resumes below the user's message.
            if renderer.control_mut().get_approval_id().is_some() {
                self.flush_output(cx);
            }
        }
    }

    pub(super) fn advance_control_message(&mut self, cx: &mut Context) {
        self.detach_late_approvals(cx);
        let Some(renderer) = self.data.turn.as_mut().and_then(|turn| turn.renderer.as_mut()) else { return };
        let mut queued = self.data.pending_approvals.iter_mut().filter_map(|pending| pending.inline.as_mut());
        let (Some(first), control) = (queued.next(), renderer.control_mut()) else { return };
        if control.get_approval_id() != first.content.approval.as_ref() {
            first.is_replacement = control.has_outcomes();
            control.show_approval(first.content.clone(), first.is_for_admins);
        }
        control.set_waiting_count(queued.count());
    }

    /// An approval that outlasts its turn gets a message of its own.
    fn detach_late_approvals(&mut self, cx: &mut Context) {
        let active_run = self.data.turn.as_ref().map(|turn| turn.run.clone());
        for index in 0..self.data.pending_approvals.len() {
            let pending = &mut self.data.pending_approvals[index];
            let is_late = pending.run != active_run;
            let Some(mut inline) = pending.inline.take_if(|_| is_late) else { continue };
            inline.content.buttons.retain(|button| button.command != format_allow_turn_command(&pending.id));
            let pending = &self.data.pending_approvals[index];
            if let Some((destination, _)) = &pending.posted {
                self.post_approval(&pending.id, pending.run.as_ref(), destination, inline.content, cx);
            }
        }
    }
}
