use threadbound_core::agent::{AgentEvent, Output, StopReason, SubmitMode};
use threadbound_core::error::Code;
use threadbound_core::event::Progress;

use super::replay::{NEW_VERSION, OLD_VERSION, Replay};
use crate::acpx_driver::{JobEnd, Task};
use crate::backends::acpx::errors::{CONTEXT_LOST_NOTICE, PERMISSION_DENIED_NOTICE};
use crate::backends::keeper_session::Protocol;

const FINISHED: Option<Result<StopReason, threadbound_core::error::UserError>> = Some(Ok(StopReason::Finished));

#[test]
fn every_version_yields_the_same_events_even_if_done_precedes_text() {
    for version in [OLD_VERSION, "0.1.15", NEW_VERSION] {
        let turn = Replay::after_turn(version, "prompt-cold", 0);
        assert_eq!(
            (turn.collect_text().as_str(), turn.get_outcome(), turn.list_notices().len()),
            ("echo: hello", FINISHED, 0)
        );
        let outputs = || {
            turn.events.iter().filter_map(|item| if let AgentEvent::Output(item) = item { Some(item) } else { None })
        };
        assert!(outputs().any(|output| *output == Output::Thought("thinking".into())), "{version}");
        assert!(outputs().any(|output| matches!(output, Output::Plan(steps) if steps[0].text == "reply")), "{version}");
        let tools = outputs().filter_map(|item| if let Output::Tool { tool, .. } = item { Some(tool) } else { None });
        let tools: Vec<_> = tools.map(|tool| (tool.title.as_str(), tool.status)).collect();
        assert_eq!(tools, [("Read notes.txt", Progress::InProgress), ("Read notes.txt", Progress::Completed)]);
    }
}

#[test]
fn prompt_is_wrapped_only_for_versions_that_parse_content_blocks() {
    assert_eq!(Replay::after_prompt(OLD_VERSION, "[1,2,3]").find_call("prompt").1.stdin, "[1,2,3]");
    assert_eq!(
        Replay::after_prompt(NEW_VERSION, "[1,2,3]").find_call("prompt").1.stdin,
        r#"[{"type":"text","text":"[1,2,3]"}]"#
    );
}

#[test]
fn denial_emits_a_notice_and_does_not_fail_the_turn() {
    for (version, recording, exit_code) in [
        (OLD_VERSION, "permission-default", 5),
        (NEW_VERSION, "permission-default", 5),
        (NEW_VERSION, "permission-deny-all", 0),
    ] {
        let turn = Replay::after_turn(version, recording, exit_code);
        assert!(turn.collect_text().contains("reject"));
        assert_eq!(
            (turn.list_notices(), turn.get_outcome()),
            (vec![PERMISSION_DENIED_NOTICE], Some(Ok(StopReason::Denied)))
        );
    }
}

#[test]
fn a_granted_request_needs_no_notice() {
    for version in [OLD_VERSION, NEW_VERSION] {
        let turn = Replay::after_turn(version, "permission-approve-all", 0);
        assert_eq!((turn.list_notices().len(), turn.get_outcome()), (0, FINISHED));
    }
}

#[test]
fn a_failure_shows_its_cause() {
    for version in [OLD_VERSION, NEW_VERSION] {
        for (recording, exit_code, cause) in [
            ("prompt-agent-error", 1, "model overloaded"),
            ("prompt-owner-killed", 1, "Queue owner disconnected"),
            ("prompt-no-session", 4, "No acpx session found"),
        ] {
            let error = match Replay::after_turn(version, recording, exit_code).get_outcome().unwrap() {
                Ok(StopReason::ProviderFailed(failure)) if recording == "prompt-agent-error" => failure.error,
                outcome => outcome.unwrap_err(),
            };
            assert_eq!(error.code, Code::TurnFailed);
            assert!(error.detail.unwrap().contains(cause), "{version} {recording}");
        }
    }
}

#[test]
fn output_before_a_crash_is_kept() {
    let turn = Replay::after_turn(NEW_VERSION, "prompt-agent-crash", 1);
    assert_eq!(turn.collect_text(), "about to exit");
    assert!(turn.get_outcome().unwrap().unwrap_err().cause.contains("interrupted"));
}

#[test]
fn a_killed_call_fails_its_turn() {
    let mut turn = Replay::after_prompt(NEW_VERSION, "slow 4");
    turn.emit_output("prompt", &turn.read_recording("client-sigkill"), None);
    assert!(turn.get_outcome().unwrap().unwrap_err().cause.contains("killed by a signal"));
}

#[test]
fn agent_exit_is_detected_by_pid_on_the_old_version() {
    let mut turn = Replay::after_prompt(OLD_VERSION, "crash");
    turn.emit_output("show", r#"{"pid":77,"lastPromptAt":"now"}"#, Some(0));
    let monitor_job =
        turn.collect_jobs().iter().find(|job| matches!(job.task, Task::WaitForExit { pid: 77 })).unwrap().number;
    assert_eq!(turn.get_outcome(), None);
    assert_eq!(
        turn.end(monitor_job, JobEnd::Exited(Some(0))).get_outcome().unwrap().unwrap_err().code,
        Code::TurnFailed
    );
}

#[test]
fn early_cancel_is_retried_and_completes_before_the_turn_ends() {
    for version in [OLD_VERSION, NEW_VERSION] {
        let mut turn = Replay::after_prompt(version, "slow 15");
        turn.client.cancel();
        let first = turn.find_call("cancel").0;
        assert!(turn.play_recording("cancel", "cancel-idle", 0).find_call("cancel").0 > first);
        turn.play_recording("prompt", "prompt-cancelled", 0).reply_to_show_if_old();
        assert_eq!(turn.get_outcome(), None);
        assert_eq!(turn.play_recording("cancel", "cancel-active", 0).get_outcome(), Some(Ok(StopReason::Cancelled)));
    }
}

#[test]
fn late_acpx_timeout_does_not_override_the_stop_reason() {
    assert_eq!(Replay::after_turn(NEW_VERSION, "prompt-timeout", 3).get_outcome(), Some(Ok(StopReason::Cancelled)));
}

#[test]
fn context_loss_is_reported_only_if_the_session_has_history() {
    for recording in ["prompt-load-fails", "prompt-load-unsupported"] {
        assert_eq!(Replay::after_turn(NEW_VERSION, recording, 0).list_notices().len(), 0);
        let mut session = Replay::after_turn(NEW_VERSION, "prompt-cold", 0);
        session.client.submit(SubmitMode::Prompt, &"two".into());
        assert_eq!(session.play_recording("prompt", recording, 0).list_notices(), [CONTEXT_LOST_NOTICE]);
    }
}

#[test]
fn context_loss_is_detected_from_the_session_record_on_the_old_version() {
    let mut session = Replay::after_turn(OLD_VERSION, "prompt-cold", 0);
    session.client.submit(SubmitMode::Prompt, &"two".into());
    session.play_recording("prompt", "prompt-cold", 0).emit_output("show", r#"{"acpxSessionId":"another"}"#, Some(0));
    assert_eq!(session.list_notices(), [CONTEXT_LOST_NOTICE]);
}

#[test]
fn close_waits_for_acpx_even_if_the_session_is_unknown() {
    for (version, recording, exit_code) in [
        (OLD_VERSION, "close", 0),
        (NEW_VERSION, "close", 0),
        (OLD_VERSION, "close-again", 1),
        (NEW_VERSION, "close-again", 1),
    ] {
        let mut session = Replay::after_turn(version, "prompt-cold", 0);
        session.client.delete_state();
        assert!(session.client.is_cleaning_up());
        assert!(!session.play_recording("close", recording, exit_code).client.is_cleaning_up());
    }
}
