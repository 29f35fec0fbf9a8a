use threadbound_core::agent::AgentEvent;
use threadbound_core::error::{Code, UserError};

use super::replay::{NEW_VERSION, OLD_VERSION, Replay, SESSION_NAME};
use crate::backends::acpx::errors::CONTEXT_LOST_NOTICE;
use crate::backends::acpx::resume_state::ResumeState;
use crate::backends::keeper_session::Protocol;

fn is_ready(replay: &Replay) -> bool {
    matches!(replay.events.last(), Some(AgentEvent::Ready { .. }))
}

fn get_start_error(replay: &Replay) -> &UserError {
    let [AgentEvent::StartFailed(failure)] = &replay.events[..] else { panic!("{:?}", replay.events) };
    &failure.error
}

fn start_imported_session(version: &'static str) -> Replay {
    Replay::after_version_query(version, "tiny", Some(ResumeState::imported(Some("theirs".into()))))
}

#[test]
fn call_passes_the_agent_command_and_every_setting_as_flags() {
    let expected = format!(
        "--format json --json-strict --cwd /work-dir --approve-reads --non-interactive-permissions deny --ttl 0 \
        --timeout 604800 --no-fs --no-terminal --agent tiny 'two words' sessions ensure --name {SESSION_NAME}"
    );
    assert_eq!(Replay::after_version_query(NEW_VERSION, "tiny", None).find_call("ensure").1.args.join(" "), expected);
}

#[test]
fn spawn_failure_includes_the_acpx_error() {
    for version in [OLD_VERSION, NEW_VERSION] {
        let mut replay = Replay::after_version_query(version, "tiny", None);
        let error = get_start_error(replay.play_recording("ensure", "ensure-missing-agent", 1));
        assert_eq!(error.code, Code::SessionInitFailed);
        assert!(error.detail.as_ref().unwrap().contains("Failed to spawn agent command"));
    }
}

#[test]
fn auto_approving_agent_gets_its_approval_mode_or_fails_to_start() {
    let mut replay = Replay::after_version_query(NEW_VERSION, "claude", None);
    replay.play_recording("ensure", "ensure-created", 0);
    assert!(!is_ready(&replay) && replay.find_call("set").1.args.ends_with(&["mode".into(), "default".into()]));
    assert!(is_ready(replay.emit_output("set", r#"{"action":"config_set"}"#, Some(0))));
    assert_eq!(
        get_start_error(&Replay::after_version_query(OLD_VERSION, "claude", None)).code,
        Code::UnsupportedControl
    );
}

#[test]
fn imported_session_uses_the_command_that_acpx_stored() {
    for version in [OLD_VERSION, NEW_VERSION] {
        let mut replay = start_imported_session(version);
        replay.emit_output("show", r#"{"agentCommand":"npx tiny"}"#, Some(0));
        assert!(replay.find_call("ensure").1.args.contains(&"npx tiny".into()));
        replay.play_recording("ensure", "ensure-existing", 0).reply_to_show_if_old();
        assert!(is_ready(&replay) && replay.list_notices().is_empty());
    }
}

#[test]
fn imported_session_unknown_to_acpx_is_resumed_from_the_agent() {
    let mut replay = start_imported_session(NEW_VERSION);
    replay.play_recording("show", "close-again", 1).play_recording("--resume-session=theirs", "ensure-created", 0);
    assert!(is_ready(&replay) && replay.list_notices().is_empty());
}

#[test]
fn unresumable_imported_session_is_recreated_with_a_notice() {
    for version in [OLD_VERSION, NEW_VERSION] {
        let mut replay = start_imported_session(version);
        replay.play_recording("show", "close-again", 1);
        if version == NEW_VERSION {
            replay.emit_output(
                "ensure",
                r#"{"jsonrpc":"2.0","error":{"code":-32002,"message":"Failed to resume"}}"#,
                Some(4),
            );
        }
        replay.play_recording("ensure", "ensure-created", 0).reply_to_show_if_old();
        assert!(is_ready(&replay));
        assert_eq!(replay.list_notices(), [CONTEXT_LOST_NOTICE]);
    }
}

/// Returns once the session exists.
fn start_with_imported_options(version: &'static str) -> Replay {
    let imported_options = [("mode", "plan"), ("unknown", "x"), ("model", "large")];
    let imported_options = imported_options.map(|(key, value)| (key.into(), value.into())).into();
    let resume_state = ResumeState { imported_options, ..ResumeState::imported(None) };
    let mut replay = Replay::after_version_query(version, "tiny", Some(resume_state));
    replay.emit_output("show", r#"{"agentCommand":"npx tiny"}"#, Some(0));
    replay.play_recording("ensure", "ensure-existing", 0).reply_to_show_if_old();
    replay
}

#[test]
fn imported_options_are_set_and_a_rejected_one_is_reported_and_removed() {
    let mut replay = start_with_imported_options(NEW_VERSION);
    replay.emit_output("plan", r#"{"action":"config_set"}"#, Some(0));
    replay.emit_output("unknown", r#"{"jsonrpc":"2.0","error":{"code":-32602,"message":"No such option"}}"#, Some(1));
    assert!(!is_ready(&replay));
    assert!(is_ready(replay.emit_output("large", r#"{"action":"config_set"}"#, Some(0))));

    let expected =
        "The imported option `unknown` = `x` was rejected, and is removed from this session: `No such option`.";
    assert_eq!(replay.list_notices(), [expected]);
    let kept_options = replay.client.into_resume_state().unwrap().imported_options;
    assert_eq!(kept_options.iter().map(|(key, _)| key).collect::<Vec<_>>(), ["mode", "model"]);
}

#[test]
fn old_version_reports_imported_options_and_keeps_them() {
    let replay = start_with_imported_options(OLD_VERSION);

    assert!(is_ready(&replay) && replay.list_notices()[0].contains("require acpx 0.19.1"));
    assert_eq!(replay.client.into_resume_state().unwrap().imported_options.len(), 3);
}
