//! What a typed message means: a stop phrase, the flags after a mention, and the first word of a spawn.

use threadbound_core::chat::conversation::{Conversation, ConversationKind, Message, Sender};
use threadbound_core::command::{Command, Mode, Spawn, ThreadMode, parse, parse_with_agents};
use threadbound_core::id::Position;
use threadbound_core::route::preemption::Control;
use threadbound_core::route::{BindingState, Route, is_cancel_command, route};
use threadbound_core::time::Timestamp;

const AGENTS: [&str; 4] = ["amp", "claude", "codex", "opencode"];

fn build_message(text: &str, kind: ConversationKind, mentions_bot: bool) -> Message {
    let sender = Sender { id: "user".into(), name: String::new(), roles: Vec::new(), is_bot: false };
    let conversation = Conversation { id: "conversation".into(), kind };
    let message =
        Message::from_text("1".into(), conversation, Position(1), Timestamp::from_millis(0), sender, text.into());
    Message { mentions_bot, ..message }
}

fn route_in_thread(text: &str) -> Route {
    let message = build_message(text, ConversationKind::Thread { parent: "channel".into() }, false);
    route(&message, &BindingState::Bound("session".into())).unwrap()
}

fn build_spawn(prompt: &str) -> Spawn {
    Spawn { prompt: Some(prompt.into()), ..Spawn::default() }
}

#[test]
fn a_stop_phrase_cancels_and_overtakes() {
    let phrases = ["stop", "Stop!", " STOP. ", "**stop**", "please stop now", "stop, stop!!", "cancel", "Abort"];
    for text in phrases.into_iter().chain(["/stop", "/cancel", "!stop", "/acp stop", "!acp Stop"]) {
        assert_eq!(route_in_thread(text), Route::Command(Command::Cancel { session: None, run: None }), "{text}");
        assert_eq!(Control::parse(text), Some(Control::Cancel), "{text}");
    }
    assert_eq!(parse("/acp stop api"), Ok(Some(Command::Cancel { session: Some("api".into()), run: None })));
}

#[test]
fn a_sentence_with_stop_is_a_prompt() {
    for text in ["stop using tabs", "don't stop", "stop it", "stop?", "stopwatch", "/stop the server", "please", "!"] {
        assert_eq!(route_in_thread(text), Route::Prompt("session".into(), text.into()));
    }
}

#[test]
fn a_stop_phrase_in_a_channel_is_ignored() {
    let message = build_message("stop", ConversationKind::Channel, false);
    assert_eq!(route(&message, &BindingState::NeverBound), Ok(Route::Ignore));
    assert!(!is_cancel_command(&message));
}

#[test]
fn every_spawn_flag_applies_after_a_mention_and_in_a_direct_message() {
    let some = |value: &str| Some(value.to_owned());
    let task = build_spawn("codex is slow --label x");
    let cases = [
        ("", task.clone()),
        ("--worktree ", Spawn { worktree: Some(true), ..task.clone() }),
        ("—Worktree=no ", Spawn { worktree: Some(false), ..task.clone() }),
        ("--agent codex --node b ", Spawn { agent: some("codex"), node: some("b"), ..task.clone() }),
        ("--project shop --cwd 'a b' ", Spawn { project: some("shop"), cwd: some("a b"), ..task.clone() }),
        ("--mode oneshot --thread off ", Spawn { mode: Mode::Oneshot, thread: ThreadMode::Off, ..task.clone() }),
        ("--label fix -- ", Spawn { label: some("fix"), ..task.clone() }),
    ];
    for (flags, expected) in cases {
        for (kind, mentions_bot) in [(ConversationKind::Channel, true), (ConversationKind::Direct, false)] {
            let message = build_message(&format!("{flags}codex is slow --label x"), kind, mentions_bot);
            let routed = route(&message, &BindingState::NeverBound);
            assert_eq!(routed, Ok(Route::Command(Command::Spawn(expected.clone()))), "{flags}");
        }
    }
}

#[test]
fn after_a_mention_a_misspelled_flag_is_an_error_and_another_flag_is_the_prompt() {
    let route_mention = |text| route(&build_message(text, ConversationKind::Channel, true), &BindingState::NeverBound);
    assert!(route_mention("--wroktree fix it").unwrap_err().cause.ends_with("Did you mean `--worktree`?"));
    let text = "--force-with-lease does what?";
    assert_eq!(route_mention(text), Ok(Route::Command(Command::Spawn(build_spawn(text)))));
}

fn parse_spawn(arguments: &str) -> Spawn {
    let Ok(Some(Command::Spawn(spawn))) = parse_with_agents(&format!("/acp spawn {arguments}"), &AGENTS) else {
        panic!("`{arguments}` is not a spawn");
    };
    spawn
}

#[test]
fn a_first_word_that_is_no_agent_starts_the_prompt() {
    for prompt in ["fix the login bug", "Fix\n  the bug", "app crashes", "cloud costs", "\"a b\" is wrong"] {
        assert_eq!(parse_spawn(prompt), build_spawn(prompt));
    }
    for prompt in ["fix the login bug", "Refactor"] {
        assert_eq!(parse_spawn(&format!("--worktree {prompt}")), Spawn { worktree: Some(true), ..build_spawn(prompt) });
    }
}

#[test]
fn a_near_miss_or_an_explicit_name_stays_the_agent() {
    for name in ["claude", "cluade", "claud", "claude-code", "codx", "open-code"] {
        assert_eq!(parse_spawn(&format!("{name} fix it")), Spawn { agent: Some(name.into()), ..build_spawn("fix it") });
    }
    for arguments in ["other", "other --mode oneshot", "other -- fix it", "--agent other fix it", "--agent other"] {
        assert_eq!(parse_spawn(arguments).agent.as_deref(), Some("other"), "{arguments}");
    }
}

#[test]
fn no_destructive_command_is_suggested_for_a_typo() {
    let typos = ["cost", "clone", "clos", "cancle", "rest", "reset-option", "undi", "neww", "unfocsu", "aprove"];
    for typo in typos.into_iter().chain(["queue clean", "permissions alow"]) {
        assert!(!parse(&format!("/acp {typo}")).unwrap_err().cause.contains("Did you mean"), "{typo}");
    }
    let error = parse("/acp cost").unwrap_err();
    assert_eq!(
        format!("{} {}", error.cause, error.fix),
        "`/acp` has no command `cost`. `/acp status` shows the context usage and the cost. `/acp help` lists the commands."
    );
}

#[test]
fn a_direct_conversation_with_threads_starts_sessions_again_once_the_end_of_its_own_was_reported() {
    let route_task = |kind, notified| route(&build_message("fix it", kind, false), &BindingState::Unbound { notified });
    let spawn = Ok(Route::Command(Command::Spawn(build_spawn("fix it"))));
    assert_eq!(route_task(ConversationKind::DirectWithThreads, true), spawn);
    assert!(route_task(ConversationKind::DirectWithThreads, false).is_err());
    assert!(route_task(ConversationKind::DirectThread { parent: "chat".into() }, true).is_err());
}
