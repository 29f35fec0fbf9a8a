//! Runs Slack's official clients against the simulator, and checks the adapter's requests against Slack's published
//! types. Run with `.ci/real sdks`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::Duration;
use std::{env, fs};

use serde_json::json;
use tempfile::TempDir;
use threadbound_testkit::harness::Harness;
use threadbound_testkit::platform::{File, MessageDraft, Platform, TestUser};
use threadbound_testkit::slack::{APP_TOKEN, BOT_TOKEN, Call, FaultKind, GENERAL, GROUP, MANIFEST, OWNER, Slack};
use threadbound_testkit::wait::wait_until;

/// Creates a temporary directory from which the npm packages can be imported.
fn create_script_directory() -> TempDir {
    tempfile::tempdir_in(packages_directory()).unwrap()
}

fn packages_directory() -> PathBuf {
    env::var_os("REAL_SDKS").expect("run this with `.ci/real sdks`").into()
}

fn build_tool_command(name: &str, directory: &TempDir) -> Command {
    let mut command = Command::new(packages_directory().join("node_modules/.bin/node"));
    command.args((name != "node").then(|| packages_directory().join("node_modules/.bin").join(name)));
    command.current_dir(directory).env_clear().stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn combine_output(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// Converts each call to an SDK client call with the same literal arguments, so that an excess argument also fails the
/// check.
fn type_check(calls: &[Call], extra_source: &str) -> Output {
    let mut source = String::from("import type { WebClient } from '@slack/web-api';\n");
    source += "import type { KnownBlock } from '@slack/types';\ndeclare const client: WebClient;\n";
    for Call { method, arguments, .. } in calls {
        writeln!(source, "client.{method}({arguments});").unwrap();
        // The client's own parameter type accepts any object with a `type` field as a block.
        source.extend(arguments.get("blocks").map(|blocks| format!("({blocks}) satisfies KnownBlock[];\n")));
    }
    let directory = create_script_directory();
    fs::write(directory.path().join("calls.mts"), source + extra_source).unwrap();
    let options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node", "calls.mts"];
    build_tool_command("tsc", &directory).args(options).output().unwrap()
}

#[test]
fn slacks_own_clients_can_use_the_simulator() {
    let (slack, directory) = (Slack::start(), create_script_directory());
    fs::write(directory.path().join("drive.mts"), include_str!("drive.mts")).unwrap();
    slack.lock_state().faults.push(("users.info", FaultKind::RateLimit(Duration::from_secs(1))));
    let mut node = build_tool_command("node", &directory)
        .args(["drive.mts", &slack.api_base(), BOT_TOKEN, APP_TOKEN])
        .spawn()
        .unwrap();
    let mut wait_until_or_exit = |description: &str, condition: &dyn Fn() -> bool| {
        wait_until(description, || condition() || node.try_wait().unwrap().is_some());
    };
    let find_question = || slack.read_bot_messages(GENERAL).into_iter().find(|message| !message.buttons.is_empty());
    wait_until_or_exit("the client listens and has asked", &|| find_question().is_some());
    if let Some(question) = find_question() {
        slack.send(TestUser::Owner, GENERAL, &MessageDraft { mentions_bot: true, ..MessageDraft::text("a < b") });
        slack.click_labeled_button(TestUser::Owner, GENERAL, &question.id, "Yes");
        slack.run_command(GENERAL, "acp help");
        wait_until_or_exit("all is acknowledged", &|| slack.lock_state().sockets.unacknowledged_count() == 0);
        slack.lock_state().sockets.send_disconnect_warning("refresh_requested");
        wait_until_or_exit("the client has another socket", &|| slack.lock_state().sockets.opened_count == 2);
        slack.send(TestUser::Owner, GENERAL, &MessageDraft::text("bye"));
    }
    let output = node.wait_with_output().unwrap();
    assert!(output.status.success(), "{}\n{}", combine_output(&output), slack.format_transcript());
    assert_eq!(slack.list_violations(), [""; 0]);
}

#[test]
fn every_request_that_the_adapter_makes_has_the_published_type() {
    let harness = Harness::new(env!("CARGO_BIN_EXE_threadbound"), Slack::start());
    harness.configure("channels.slack.allowRoles", [GROUP]).start_gateway();
    harness.platform.lock_state().has_agent_sessions = true;
    let thread = harness.spawn_thread("");
    harness.wait_until("the thread has a title", || !harness.platform.lock_state().thread_titles.is_empty());
    harness.platform.lock_state().faults.push(("agents.sessions.setStatus", FaultKind::Reject("feature_disabled")));
    harness.send_and_expect(&thread, r"do: say |A|B|\n|-|:-:|\n|[*a*](https://a.example)||\nTable", "Table");
    harness.send_and_expect(&thread, r"do: say ```html\n<!here>\n```\nor `<@U1>`; pause 1500; say \sEnd", "End");
    harness.send_message(&thread, &format!("do: ask make {}", "all ".repeat(2000)));
    harness.wait_for_message(&thread, "has the whole command as a file", |message| !message.files.is_empty());
    harness.wait_until("the older status API is used", || {
        harness.platform.lock_state().count_calls("assistant.threads.setStatus") > 0
    });
    let queued_message = harness.send_message(&thread, "queued");
    harness.wait_until("it is marked", || harness.platform.has_queued_reaction(&thread, &queued_message));
    harness.run_and_expect(&thread, "belongs to another user", || {
        harness.click_button(TestUser::Unauthorized, &thread, "Allow")
    });
    harness.click_button(TestUser::Owner, &thread, "Allow");
    harness.wait_for_bot_text(&thread, "You said: queued");
    harness.wait_until("the mark is gone", || !harness.platform.has_queued_reaction(&thread, &queued_message));
    harness.platform.lock_state().is_externally_shared = true;
    let file = Some(File { name: "a.txt".into(), media_type: "text/plain".into(), bytes: b"shared".into() });
    harness.run_and_expect(&thread, "shared", || {
        drop(harness.platform.send(TestUser::Owner, &thread, &MessageDraft { file, ..MessageDraft::text("") }))
    });
    harness.send_message(&thread, "!acp model");
    harness.wait_until("a menu is shown", || {
        json!(harness.platform.lock_state().calls.iter().map(|call| &call.arguments).collect::<Vec<_>>())
            .to_string()
            .contains("static_select")
    });
    harness.run_and_expect(GENERAL, "scripted", || {
        harness.platform.lock_state().run_slash_command(OWNER, GENERAL, "sessions")
    });
    harness.kill_and_restart();
    harness.send_and_expect(&thread, "do: say back; gate deleted; tool Read; pause 100; say late", "back");
    harness.platform.lock_state().sockets.muted = true;
    harness.platform.lock_state().delete_thread(&thread);
    harness.agent.open_gate("deleted");
    harness.wait_until("a misplaced reply is deleted", || harness.platform.lock_state().count_calls("chat.delete") > 0);

    let calls = harness.platform.lock_state().calls.clone();
    let methods: BTreeSet<_> = calls.iter().map(|call| call.method.as_str()).collect();
    assert_eq!(methods.len(), 20, "a method that the adapter uses was not called: {methods:?}");
    let output = type_check(&calls, &format!("client.apps.manifest.validate({{ manifest: {MANIFEST} }});"));
    assert!(output.status.success(), "{}", combine_output(&output));
}

#[test]
fn the_type_check_notices_a_surplus_argument_and_a_malformed_block() {
    let call = |method: &str, arguments| Call { method: method.into(), arguments, error: None };
    let surplus = call("chat.update", json!({ "channel": "C1", "ts": "1.0", "text": "a", "unfurl_links": false }));
    let malformed = call("chat.postMessage", json!({ "channel": "C1", "blocks": [{ "type": "markdown" }] }));
    assert_eq!(combine_output(&type_check(&[surplus, malformed], "")).matches("error TS").count(), 2);
}
