//! A piped `chat` in a session whose run another client started.

use rustix::process::Signal;
use threadbound_testkit::agent::AgentControl;
use threadbound_testkit::wait::wait_until;

use crate::cli::edge_cases::create_home_with_scripted_agent;
use crate::fixtures::home::{RunningProcess, TestHome};

/// Returns a home and its gateway, with a session `shared` that has accepted `prompt`.
fn start_shared_session(prompt: &str) -> (TestHome, RunningProcess) {
    let home = create_home_with_scripted_agent();
    let gateway = home.start_gateway();
    home.run_command("spawn scripted --label shared").expect_success();
    home.run_with_input(prompt, "prompt shared --no-wait").expect_success();
    (home, gateway)
}

fn wait_for_transcript_text(home: &TestHome, expected: &str) -> String {
    wait_until(&format!("the transcript contains {expected:?}"), || {
        Some(home.run_command("transcript shared --json").expect_success()).filter(|text| text.contains(expected))
    })
}

#[test]
fn granted_approval_is_not_reported_as_denied() {
    let (home, _gateway) = start_shared_session("do: ask rm -rf build");
    wait_for_transcript_text(&home, "approval_asked");
    let chat = home.run_with_input("/acp approve\n", "chat --session shared");
    assert!(chat.stderr.contains("→ Answered") && !chat.stderr.contains("Not approved"), "{chat:?}");
    assert!(chat.expect_success().contains("Allow"));
}

#[test]
fn exit_does_not_cancel_the_run_of_another_client() {
    let (home, _gateway) = start_shared_session("do: gate z; say finished");
    home.run_with_input("/acp status\n", "chat --session shared").expect_success();
    AgentControl::new(home.path("script")).open_gate("z");
    let transcript = wait_for_transcript_text(&home, "run_ended");
    assert!(transcript.contains(r#""state":"completed""#), "{transcript}");
}

#[test]
fn signal_cancels_only_the_run_that_the_chat_queued() {
    let (home, _gateway) = start_shared_session("do: gate z; say finished");
    let agent = AgentControl::new(home.path("script"));
    agent.wait_for_gate("z");
    let first_run = home.list_sessions()[0]["activeRun"].clone();
    let mut chat = home.spawn_command("chat --session shared");
    chat.send_input("second\n");
    wait_until("the prompt is queued", || home.list_sessions()[0]["queued"] == 1);
    chat.signal_and_wait(Signal::TERM);
    let session = &home.list_sessions()[0];
    assert_eq!((session["state"].as_str(), session["queued"].as_u64()), (Some("running"), Some(0)));
    assert_eq!(session["activeRun"], first_run);
    agent.open_gate("z");
    wait_for_transcript_text(&home, r#""state":"completed""#);
}
