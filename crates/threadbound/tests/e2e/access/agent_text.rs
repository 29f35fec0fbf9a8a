//! Secrets and invisible characters in an agent's text, in the thread, the API's events and the terminal.

use std::fs;

use serde_json::{Value, json};
use threadbound_testkit::discord::{GENERAL, TOKEN};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness_with_session};
use crate::fixtures::repository::wait_for_file;

/// Writes `value` to a file in the workspace, and returns the file's path for a script.
fn write_json(harness: &DiscordHarness, value: &Value) -> String {
    let path = harness.workspace().join("input.json");
    fs::write(&path, value.to_string()).unwrap();
    path.display().to_string()
}

#[test]
fn invisible_characters_are_escaped_in_a_label_an_attached_command_and_a_transcript() {
    let (harness, thread) = start_harness_with_session();
    let command = format!("rm\u{200b} -r\u{2028}\u{e0041} {}", "x".repeat(3000));
    let call_path = write_json(&harness, &json!({ "title": "Tidy\u{ad}up", "rawInput": { "command": command } }));

    let script = format!("do: options yes=allow_once=Yes\u{202e}on; ask-call {call_path}");
    let approval = harness.send_and_expect(thread, &script, "Approval needed");

    let expected = "rm<U+200B> -r<U+2028><U+E0041> x";
    assert_eq!(approval.buttons[0].label, "Yes<U+202E>on");
    assert_contains_all(&approval.content, &["<U+00AD>up", expected]);
    assert_contains_all(&String::from_utf8(wait_for_file(&harness, thread, "command.txt")).unwrap(), &[expected]);
    assert_contains_all(
        &harness.query_column("SELECT payload_json FROM acp_events").concat(),
        &[expected, "Yes<U+202E>on"],
    );
    assert_contains_all(&harness.run_cli(&["transcript", &harness.get_session_key(thread)]).stdout, &[expected]);
}

#[test]
fn answer_keeps_emoji_and_joiners_and_escapes_hidden_characters() {
    let (harness, thread) = start_harness_with_session();
    let prose = "👨\u{200d}👩\u{200d}👧 ⚠\u{fe0f} می\u{200c}خواهم";
    let (script, expected) =
        (format!("do: tiny {prose} a\u{202e}b\u{e0041}."), format!("{prose} a<U+202E>b<U+E0041>."));

    harness.send_and_expect(thread, &script, &expected);

    assert_eq!(harness.run_cli(&["spawn", "--wait", "scripted", &script]).stdout.lines().last(), Some(&*expected));
}

#[test]
fn a_secret_is_redacted_in_commands_options_file_names_and_a_childs_prompt() {
    let (harness, thread) = start_harness_with_session();
    let option = json!({ "id": "endpoint", "currentValue": TOKEN, "options": [{ "value": TOKEN, "name": TOKEN }] });
    let update_path =
        write_json(&harness, &json!({ "sessionUpdate": "config_option_update", "configOptions": [option] }));
    fs::write(harness.workspace().join(TOKEN), "text").unwrap();
    let send_file = format!("mcp threadbound send_file {}", json!({ "path": TOKEN }));
    let spawn_thread = format!("mcp threadbound spawn_thread {}", json!({ "prompt": format!("use {TOKEN}") }));

    harness.send_and_expect(
        thread,
        &format!("do: commands {TOKEN}; updates {update_path}; {send_file}; {spawn_thread}"),
        "📨",
    );

    harness.send_and_expect(thread, "/acp commands", "Does the");
    let menu = harness.send_and_expect(thread, "/acp set endpoint", "Choose from");
    harness.wait_until_idle();
    let stored =
        harness.query_column("SELECT payload_json FROM acp_events UNION ALL SELECT offer_json FROM acp_offers");
    let shown =
        format!("{:?} {:?} {menu:?} {stored:?}", harness.bot_message_texts(thread), harness.bot_message_texts(GENERAL));
    assert!(!shown.contains(TOKEN), "{shown}");
    assert_eq!(wait_for_file(&harness, thread, "[redacted]"), b"text");
    assert_contains_all(&harness.agent.prompts()[1], &["use [redacted]"]);

    harness.click(thread, "[redacted]");
    let call = harness.wait_until("the option is set", || harness.agent.calls("session/set_config_option").pop());
    assert_eq!(call["value"], TOKEN);
}

#[test]
fn an_automatic_answer_records_the_command() {
    let (harness, thread) = start_harness_with_session();

    for (rule, outcome) in [("allow", "Outcome: allow."), ("deny", "Outcome: reject.")] {
        harness.send_and_expect(thread, &format!("/acp permissions {rule}"), "are now");
        harness.send_and_expect(thread, &format!("do: ask git push origin {rule}-branch"), outcome);
    }

    let notices = harness.query_column("SELECT payload_json FROM acp_events WHERE kind = 'notice'").concat();
    assert_contains_all(&notices, &["git push origin allow-branch", "git push origin deny-branch"]);
    assert_contains_all(&harness.wait_for_bot_text(thread, "Denied by").content, &["git push origin deny-branch"]);
}

#[test]
fn a_run_whose_requests_were_all_denied_automatically_exits_with_5() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "/acp permissions deny", "are now");

    assert_eq!(harness.run_cli(&["prompt", &harness.get_session_key(thread), "do: ask"]).status.code(), Some(5));
}
