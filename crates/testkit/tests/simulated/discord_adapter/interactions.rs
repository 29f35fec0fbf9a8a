//! Slash commands, buttons and autocomplete.

use std::time::Duration;

use threadbound_channels::{Inbound, Suggestion};
use threadbound_core::chat::conversation::{self, ButtonStyle, Content};
use threadbound_core::command::compose_command;
use threadbound_testkit::discord::*;

use super::harness::Adapter;

/// Waits for `count` replies, which only the owner may see.
fn wait_for_ephemeral_replies(discord: &Discord, interaction: Id, count: usize) -> Vec<String> {
    discord.wait_until(|state| state.replies(interaction).len() == count);
    discord.inspect(|state| {
        let replies = state.replies(interaction);
        assert!(replies.iter().all(|reply| reply.ephemeral_recipient == Some(OWNER)));
        replies.iter().map(|reply| reply.content.clone()).collect()
    })
}

#[test]
fn a_slash_command_is_deferred_before_its_reply_and_a_long_reply_is_split() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    let command = discord.run_slash_command(OWNER, GENERAL, "acp spawn", &[("agent", "claude".into())]);
    let (message, reply) = adapter.receive_interaction();
    assert_eq!(message.text, compose_command(&["acp", "spawn"], &[("agent", "claude")]));
    discord.wait_until(|state| state.interaction(command).callback);
    reply.send(Some("word ".repeat(500))).unwrap();
    assert_eq!(wait_for_ephemeral_replies(&discord, command, 2).concat().matches("word").count(), 500);
}

#[test]
fn no_reply_removes_the_placeholder_and_a_lost_one_asks_to_try_again() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    discord.run_slash_command(OWNER, GENERAL, "new", &[]);
    adapter.receive_interaction().1.send(None).unwrap();
    discord.wait_until(|state| state.calls_to(Route::DeleteReply).iter().any(|call| call.status == Some(204)));
    let lost = discord.run_slash_command(OWNER, GENERAL, "new", &[]);
    drop(adapter.receive_interaction());
    assert!(wait_for_ephemeral_replies(&discord, lost, 1)[0].contains("Send it again"));
}

#[test]
fn a_button_sends_its_command_and_its_message_is_unchanged() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    let stop = conversation::Button { label: "Stop".into(), command: "/acp cancel".into(), style: ButtonStyle::Danger };
    let status = adapter.post(GENERAL, "key", &Content { buttons: vec![stop], ..Content::text("Working") }).unwrap();
    let button = discord.inspect(|state| state.message(status).button("Stop").unwrap().clone());
    let click = discord.click(OWNER, status, &button);
    let (message, reply) = adapter.receive_interaction();
    assert_eq!(message.text, "/acp cancel");
    reply.send(Some("Too late.".into())).unwrap();
    assert_eq!(wait_for_ephemeral_replies(&discord, click, 1), ["Too late."]);
    assert_eq!(discord.inspect(|state| state.bot_text(GENERAL)), "Working");
    adapter.edit(GENERAL, status, "Done").unwrap();
    assert!(discord.inspect(|state| state.message(status).buttons.is_empty()));
}

#[test]
fn a_field_is_completed_from_the_inbox() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    std::thread::scope(|scope| {
        let suggestions = scope.spawn(|| discord.autocomplete(OWNER, GENERAL, "acp spawn", "agent", "cl"));
        let Inbound::Suggest { field, partial_value: typed, reply, .. } = adapter.receive_event() else {
            panic!("expected a question")
        };
        assert_eq!((field.as_str(), typed.as_str()), ("agent", "cl"));
        reply.send(vec![Suggestion { label: "Claude".into(), value: "claude".into() }]).unwrap();
        assert_eq!(suggestions.join().unwrap(), ["claude"]);
    });
}

#[test]
fn an_expired_interaction_is_not_executed_later() {
    let discord = Discord::start();
    let inbox_state = Adapter::start_online(&discord).kill();
    discord.update_settings(|settings| settings.callback_window = Duration::ZERO);
    discord.run_slash_command(OWNER, GENERAL, "new", &[]);
    discord.send_message(OWNER, GENERAL, "never mind");
    assert_eq!(Adapter::new(&discord).start_listening(inbox_state).receive_message().text, "never mind");
}

#[test]
fn a_command_that_was_acknowledged_just_before_a_crash_is_still_answered() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    let inbox_state = adapter.lock_state().clone();
    let command = discord.run_slash_command(OWNER, GENERAL, "new", &[]);
    discord.wait_until(|state| state.interaction(command).callback);
    adapter.kill();
    let adapter = Adapter::new(&discord).start_listening(inbox_state);
    adapter.receive_interaction().1.send(Some("Started afresh.".into())).unwrap();
    assert_eq!(wait_for_ephemeral_replies(&discord, command, 1), ["Started afresh."]);
}
