//! Keeps a turn's output within its message budget: the notices that its agent causes, and text after its end.

use super::context::Context;
use super::renderer::TurnRenderer;
use super::state::Session;

impl Session {
    /// Adds `notice` to a shared message and returns `true`, unless the turn's budget has room for a separate message,
    /// which the caller then posts.
    pub(super) fn coalesce_notice(&mut self, notice: &str, cx: &mut Context) -> bool {
        let turn = self.data.turn.as_mut().or(self.data.previous_turn.as_mut());
        turn.and_then(|turn| turn.renderer.as_mut())
            .is_some_and(|renderer| renderer.at_seq(self.seq).coalesce_notice(notice, cx))
    }

    /// Posts all text so far, so that it precedes a question or a file. Since those renew part of the budget, their
    /// number must be limited by other means.
    pub(super) fn flush_output(&mut self, cx: &mut Context) {
        let seq = self.seq;
        if let Some(renderer) = self.output_turn_mut().and_then(|turn| turn.renderer.as_mut()) {
            renderer.at_seq(seq).flush_text(cx);
        }
    }

    /// The control message stays below the answer's open message, so that message can continue after an inline approval.
    pub(super) fn flush_before_approval(&mut self, is_inline: bool, cx: &mut Context) {
        let Some(turn) = self.output_turn_mut() else { return };
        turn.interrupt();
        if !is_inline || turn.renderer.as_ref().is_some_and(TurnRenderer::is_overflowing) {
            self.flush_output(cx);
        }
    }

    /// Text that arrived after the last turn is waiting to be posted.
    pub(super) fn has_late_overflow(&self) -> bool {
        self.data
            .previous_turn
            .as_ref()
            .and_then(|turn| turn.renderer.as_ref())
            .is_some_and(TurnRenderer::is_overflowing)
    }

    /// The last turn's renderer, if [`Session::has_late_overflow`].
    pub(super) fn get_late_overflow(&mut self) -> Option<&mut TurnRenderer> {
        Some(
            self.data
                .previous_turn
                .as_mut()?
                .renderer
                .as_mut()
                .filter(|renderer| renderer.is_overflowing())?
                .at_seq(self.seq),
        )
    }
}
