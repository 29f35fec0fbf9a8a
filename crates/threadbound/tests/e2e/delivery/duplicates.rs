//! A post that Discord processes long after its resend leaves no duplicate.

use threadbound_testkit::discord::{FaultKind, FaultRule, Route};

use crate::fixtures::harness::{HarnessExt, start_harness_with_session};

#[test]
fn a_post_that_is_processed_after_its_nonce_expired_is_deleted_after_a_restart() {
    let (harness, thread) = start_harness_with_session();
    let inject = |fault| harness.discord.inject(FaultRule::on(Route::CreateMessage, fault).containing("delayed"));
    let held_post = inject(FaultKind::HoldRequest);
    harness.send_message(thread, "do: say delayed");
    harness.discord.wait_until_triggered(held_post);
    harness.kill_gateway();
    inject(FaultKind::Fail(502));
    harness.start_gateway();
    let resent = harness.wait_for_bot_text(thread, "delayed");
    harness.assert_session_responds(thread);
    harness.wait_until_idle();

    harness.kill_gateway();
    harness.discord.expire_nonces();
    harness.discord.release(held_post);
    harness.discord.wait_until(|state| state.bot_text(thread).matches("delayed").count() == 2);
    harness.start_gateway();

    harness.discord.wait_until(|state| state.bot_text(thread).matches("delayed").count() == 1);
    assert_eq!(harness.wait_for_bot_text(thread, "delayed").id, resent.id);
}
