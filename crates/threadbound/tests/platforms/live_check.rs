//! `doctor --live` names the call that a missing permission breaks, and still deletes what it posted.

use threadbound_testkit::conformance::live_check::assert_calls_fail;
use threadbound_testkit::discord::{self, Discord};
use threadbound_testkit::harness::Harness;
use threadbound_testkit::matrix::Matrix;
use threadbound_testkit::platform::Platform;
use threadbound_testkit::slack::Slack;
use threadbound_testkit::telegram::{FORUM, Telegram};

fn create_harness<P: Platform>(platform: P) -> Harness<P> {
    Harness::new(env!("CARGO_BIN_EXE_threadbound"), platform)
}

#[test]
fn discord_without_reactions_or_history() {
    let harness = create_harness(Discord::start());
    harness.platform.update_settings(|settings| {
        settings.permissions &= !discord::ADD_REACTIONS;
        settings.history_hidden = true;
    });

    assert_calls_fail(&harness, &["reaction", "download", "find", "history"], "Add Reactions");

    assert!(harness.platform.inspect(|state| {
        state.calls().iter().any(|call| call.route == discord::Route::DeleteChannel && call.error.is_none())
    }));
}

#[test]
fn slack_without_a_scope() {
    let harness = create_harness(Slack::start());
    harness.platform.lock_state().scopes.remove("reactions:write");

    assert_calls_fail(&harness, &["reaction"], "`reactions.add` returned `missing_scope`");

    let state = harness.platform.lock_state();
    assert_eq!(
        (state.count_calls("chat.delete"), state.count_calls("files.delete")),
        (state.count_calls("chat.postMessage"), 1)
    );
}

#[test]
fn telegram_without_the_right_to_manage_topics() {
    let harness = create_harness(Telegram::start());
    harness.platform.update(|state| state.chat_mut(FORUM).bot_is_admin = false);

    assert_calls_fail(&harness, &["thread"], "Manage Topics");
}

#[test]
fn matrix_without_membership() {
    let harness = create_harness(Matrix::start());
    let room = harness.platform.owner.create_room(&[], false);

    let output = harness.run_cli(&["doctor", "--live", &room]);

    assert!(output.stdout.contains("ERROR   post: ") && !output.status.success(), "{}", output.stdout);
}

#[test]
fn the_account_may_be_omitted_but_not_wrong() {
    let harness = create_harness(Slack::start());

    let output = harness.run_cli(&["doctor", "--live", "discord:1"]);
    assert!(!output.status.success() && output.stderr.contains("slack:CHANNEL"), "{}", output.stderr);
    let output = harness.run_cli(&["doctor", "--live", " C0GENERAL "]);
    assert!(output.stdout.contains("0 errors, 0 warnings"), "{}", output.stdout);
}
