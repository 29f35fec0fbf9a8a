//! Reactions, thread titles and menus, and users' edits and deletions.

use std::time::Duration;

use threadbound_channels::Inbound;
use threadbound_core::chat::conversation::{Button, ButtonStyle, Content, ConversationAction, SendError};
use threadbound_core::config::Account;
use threadbound_core::id::Position;
use threadbound_testkit::discord::{ADD_REACTIONS, COLLEAGUE, Discord, FORUM, GENERAL, Id, OWNER, Post, Route};

use super::harness::{Adapter, build_account, convert_id, to_position};

fn set_queued_reaction(adapter: &Adapter, conversation: Id, message: Id, present: bool) -> Result<(), SendError> {
    adapter.block_on(adapter.channel.apply_action(
        &convert_id(conversation),
        &ConversationAction::QueuedReaction { message: convert_id(message), present },
    ))
}

fn rename_thread(adapter: &Adapter, thread: Id, title: &str) -> Result<(), SendError> {
    adapter.block_on(adapter.channel.apply_action(&convert_id(thread), &ConversationAction::Rename(title.into())))
}

fn get_channel_name(discord: &Discord, channel: Id) -> String {
    discord.inspect(|state| state.channel(channel).unwrap().name.clone())
}

#[test]
fn adding_and_removing_the_queued_reaction_is_idempotent() {
    let discord = Discord::start();
    let (adapter, message) = (Adapter::new(&discord), discord.send_message(OWNER, GENERAL, "waiting"));
    for (present, expected) in [(true, "⏳"), (true, "⏳"), (false, ""), (false, "")] {
        set_queued_reaction(&adapter, GENERAL, message, present).unwrap();
        assert_eq!(discord.inspect(|state| state.message(message).reactions.concat()), expected);
    }

    discord.update_settings(|settings| settings.permissions &= !ADD_REACTIONS);
    assert!(set_queued_reaction(&adapter, GENERAL, message, true).unwrap_err().to_string().contains("Add Reactions"));
    discord.delete_message(message);
    assert_eq!(set_queued_reaction(&adapter, GENERAL, message, false), Ok(()));
}

#[test]
fn no_action_reopens_an_archived_thread_or_renames_a_channel() {
    let discord = Discord::start();
    let (adapter, thread) = (Adapter::new(&discord), discord.start_thread(OWNER, GENERAL, "old"));
    let message = discord.send_message(OWNER, thread, "waiting");
    discord.archive_thread(thread);

    set_queued_reaction(&adapter, thread, message, true).unwrap();
    rename_thread(&adapter, thread, "new").unwrap();
    rename_thread(&adapter, GENERAL, "new").unwrap();

    assert!(discord.inspect(|state| state.channel(thread).unwrap().archived));
    assert_eq!([thread, GENERAL].map(|channel| get_channel_name(&discord, channel)), ["old", "general"]);
    assert_eq!(discord.inspect(|state| state.calls_to(Route::EditChannel).len()), 1);
}

#[test]
fn a_third_rename_is_rate_limited_and_does_not_block_edits() {
    let discord = Discord::start();
    discord.update_settings(|settings| settings.rate_limits = true);
    let (adapter, thread) = (Adapter::new(&discord), discord.start_thread(OWNER, GENERAL, "old"));
    let answer = adapter.post_text(thread, "one").unwrap();
    ["first", "first", "second"].into_iter().for_each(|title| rename_thread(&adapter, thread, title).unwrap());

    for _ in 0..2 {
        let result = rename_thread(&adapter, thread, "third");
        assert!(matches!(result, Err(SendError::RetryAfter(wait)) if wait > Duration::from_secs(500)), "{result:?}");
    }
    discord.archive_thread(thread);
    adapter.edit(thread, answer, "one two").unwrap();

    assert_eq!(get_channel_name(&discord, thread), "second");
    assert_eq!(discord.inspect(|state| state.calls().iter().filter(|call| call.status == Some(429)).count()), 1);
}

#[test]
fn edits_deletions_and_renames_are_delivered_only_if_made_by_a_user() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    let thread = discord.start_thread(OWNER, GENERAL, "old");
    let message = discord.send_message(OWNER, thread, "see https://example.com");
    adapter.receive_message();

    discord.touch_message(message);
    adapter.edit(thread, adapter.post_text(thread, "one").unwrap(), "one two").unwrap();
    rename_thread(&adapter, thread, "the bot's").unwrap();
    discord.edit_message(message, "never mind");
    discord.rename_thread(OWNER, thread, "the owner's");
    discord.delete_message(message);

    assert!(
        matches!(adapter.receive_event(), Inbound::Edited(edited) if edited.id == convert_id(message) && edited.text == "never mind")
    );
    assert!(matches!(adapter.receive_event(), Inbound::Renamed(renamed) if renamed == convert_id(thread)));
    assert!(
        matches!(adapter.receive_event(), Inbound::MessageDeleted(conversation, deleted) if conversation == convert_id(thread) && deleted == convert_id(message))
    );
}

#[test]
fn a_long_menu_is_split_and_a_selection_sends_its_command() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    let build_button = |number| Button {
        label: format!("Model {number}"),
        command: format!("/acp model m{number}"),
        style: ButtonStyle::Default,
    };
    let menu =
        Content { buttons: (1..=30).map(build_button).collect(), menu: Some("Models".into()), ..Content::text("Pick") };
    let message = adapter.post(GENERAL, "menu", &menu).unwrap();

    let last = discord.inspect(|state| state.message(message).button("Model 30").cloned()).unwrap();
    discord.click(OWNER, message, &last);

    assert_eq!(last.menu_entry.unwrap().0, "Models (2)");
    assert_eq!(adapter.receive_interaction().0.text, "/acp model m30");
}

#[test]
fn history_includes_roles_after_a_reload_sets_allow_roles() {
    let discord = Discord::start();
    let adapter = Adapter::from_account(&Account { allow_roles: Vec::new(), ..build_account(&discord) });
    discord.send_message(COLLEAGUE, GENERAL, "missed");
    let count_roles = || adapter.read_history(GENERAL, Position(1)).messages[0].sender.roles.len();
    assert_eq!(count_roles(), 0);

    adapter.channel.reconfigure(&build_account(&discord));

    assert_eq!(count_roles(), 1);
}

#[test]
fn the_archive_is_read_page_by_page_back_to_the_oldest_thread_and_reveals_deleted_ones() {
    let discord = Discord::start();
    let create_archived_post = |age_seconds| {
        discord.update_settings(|settings| settings.backdate = Duration::from_secs(age_seconds));
        let post = discord.start_forum_post(OWNER, "a post", "words");
        discord.archive_thread(post);
        post
    };
    let before: Vec<Id> = (0..300).map(|index| create_archived_post(7200 - index)).collect();
    discord.update_settings(|settings| settings.backdate = Duration::from_secs(3600));
    let since = discord.send_message(OWNER, GENERAL, "the last that was heard");
    let during: Vec<Id> = (0..150).map(|index| create_archived_post(3000 - index)).collect();
    discord.send_message(OWNER, before[0], "this reopens it");

    let adapter = Adapter::new(&discord);
    let filter = |threads: &[Id]| {
        let threads = threads.iter().copied().map(convert_id).collect();
        let updated =
            adapter.block_on(adapter.channel.filter_updated_threads(&convert_id(FORUM), threads, to_position(since)));
        let updated: Vec<_> = updated.unwrap().iter().map(|thread| Id(thread.as_str().parse().unwrap())).collect();
        (updated, discord.inspect(|state| state.calls_to(Route::ArchivedThreads).len()))
    };
    let updated = [&before[..1], &during[..]].concat();
    assert_eq!(filter(&updated), (updated, 2));

    discord.delete_thread(before[1]);
    assert_eq!(filter(&[&before[..], &during[..]].concat()), ([&before[..2], &during[..]].concat(), 2 + 5));
}

#[test]
fn a_title_does_not_overwrite_a_rename_that_the_bot_missed() {
    let discord = Discord::start();
    let (adapter, thread) = (Adapter::new(&discord), discord.start_thread(OWNER, GENERAL, "old"));
    rename_thread(&adapter, thread, "the bot's").unwrap();
    discord.rename_thread(OWNER, thread, "the owner's");
    for _ in 0..150 {
        discord.send_message(OWNER, thread, "later");
    }

    rename_thread(&adapter, thread, "the next title").unwrap();

    assert_eq!(get_channel_name(&discord, thread), "the owner's");
}

#[test]
fn a_quoted_author_has_their_roles_in_events_and_in_history() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    let original = discord.send_message(COLLEAGUE, GENERAL, "a stack trace");
    let roles = adapter.receive_message().sender.roles;

    discord.post(OWNER, GENERAL, &Post { reply_to: Some(original), text: "fix this".into(), ..Post::default() });

    assert_eq!(roles.len(), 1);
    for reply in [adapter.receive_message(), adapter.read_history(GENERAL, to_position(original)).messages.remove(0)] {
        assert_eq!(reply.quoted.unwrap().sender.unwrap().roles, roles);
    }
}
