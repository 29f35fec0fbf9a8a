//! Inbound and outbound files, voice notes and quotes.

use threadbound_core::chat::conversation::{self, Attachment, Content, SendError};
use threadbound_core::id::Position;
use threadbound_testkit::discord::{COLLEAGUE, DEVELOPERS, Discord, File, GENERAL, Id, OWNER, Post, Route};

use super::harness::{Adapter, convert_id};

const IMAGE: &[u8] = b"\x89PNG not really";

fn send_image(discord: &Discord) -> Id {
    let file = File { name: "shot.png".into(), content_type: "image/png".into(), bytes: IMAGE.to_vec() };
    discord.post(OWNER, GENERAL, &Post { files: vec![file], ..Post::default() })
}

fn download(adapter: &Adapter, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, SendError> {
    adapter.block_on(adapter.channel.download(attachment, max_bytes))
}

#[test]
fn a_file_is_described_and_fetched_without_the_token() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    send_image(&discord);
    let file = adapter.receive_message().attachments.remove(0);

    assert_eq!((&*file.name, file.media_type.as_deref(), file.is_voice_note), ("shot.png", Some("image/png"), false));
    assert_eq!(download(&adapter, &file, IMAGE.len()).unwrap(), IMAGE);
    assert!(matches!(download(&adapter, &file, IMAGE.len() - 1), Err(SendError::Rejected(_))));
    assert!(discord.inspect(|state| state.downloads() == [None, None] && state.calls_to(Route::GetMessage).is_empty()));
}

#[test]
fn an_expired_link_is_renewed_unless_the_message_is_gone() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    let message = send_image(&discord);
    let file = adapter.receive_message().attachments.remove(0);

    discord.expire_links();
    assert_eq!(download(&adapter, &file, 100).unwrap(), IMAGE);
    discord.delete_message(message);
    assert_eq!(download(&adapter, &file, 100), Err(SendError::Rejected("The file was deleted.".into())));
}

#[test]
fn a_link_to_another_host_is_not_followed() {
    let (discord, other_host) = (Discord::start(), Discord::start());
    discord.update_settings(|settings| settings.cdn = Some(other_host.api_base()));
    let adapter = Adapter::start_online(&discord);
    send_image(&discord);

    let error = download(&adapter, &adapter.receive_message().attachments[0], 100).unwrap_err();

    assert!(error.to_string().contains("is not on a Discord host"), "{error}");
    assert!(other_host.inspect(|state| state.downloads().is_empty()));
}

#[test]
fn a_voice_note_is_detected() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    discord.send_voice_note(OWNER, GENERAL, b"OggS");
    assert!(adapter.receive_message().attachments[0].is_voice_note);
}

#[test]
fn a_file_is_sent_with_its_media_type_and_survives_an_edit() {
    let discord = Discord::start();
    let adapter = Adapter::new(&discord);
    for (name, media_type) in [("chart.PNG", "image/png"), ("core", "application/octet-stream")] {
        let file = conversation::File { name: name.into(), bytes: IMAGE.into() };
        let message = adapter.post(GENERAL, name, &Content { file: Some(file), ..Content::default() }).unwrap();
        adapter.edit(GENERAL, message, "a caption").unwrap();
        let sent = File { name: name.into(), content_type: media_type.into(), bytes: IMAGE.to_vec() };
        assert_eq!(discord.inspect(|state| state.message(message).files.clone()), [sent]);
    }
}

#[test]
fn a_reply_includes_the_quoted_text_and_its_author() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    let (bot_message, colleague_message) =
        (adapter.post_text(GENERAL, "the bot's").unwrap(), discord.send_message(COLLEAGUE, GENERAL, "a colleague's"));
    adapter.receive_message();
    let quote = |author, original| {
        discord.post(author, GENERAL, &Post { text: "why?".into(), reply_to: Some(original), ..Post::default() });
        let message = adapter.receive_message();
        assert!(!message.mentions_bot);
        message.quoted.map(|quoted| (quoted.sender.map(|sender| (sender.id, sender.roles)), quoted.text)).unwrap()
    };

    assert_eq!(quote(OWNER, bot_message), (None, "the bot's".into()));
    let colleague = Some((convert_id(COLLEAGUE), vec![convert_id(DEVELOPERS)]));
    assert_eq!(quote(OWNER, colleague_message), (colleague.clone(), "a colleague's".into()));
    assert_eq!(quote(COLLEAGUE, colleague_message).0, colleague);
}

#[test]
fn a_threads_history_begins_with_its_root_message() {
    let discord = Discord::start();
    let adapter = Adapter::new(&discord);
    let root_message = send_image(&discord);
    let thread = discord.start_thread_on(OWNER, root_message, "a bug");
    let comment = discord.send_message(COLLEAGUE, thread, "me too");
    let read_history = |after| adapter.read_history(thread, Position(after)).messages;
    let read_ids = |after| read_history(after).into_iter().map(|message| message.id).collect::<Vec<_>>();

    assert_eq!(
        (read_ids(0), read_ids(1)),
        (vec![convert_id(root_message), convert_id(comment)], vec![convert_id(comment)])
    );
    assert_eq!(read_history(0)[0].conversation, read_history(0)[1].conversation);
    discord.delete_message(root_message);
    assert_eq!(read_ids(0), [convert_id(comment)]);
}

#[test]
fn hidden_history_fails_with_the_missing_permission() {
    let discord = Discord::start();
    let adapter = Adapter::new(&discord);
    discord.send_message(OWNER, GENERAL, "missed");
    discord.update_settings(|settings| settings.history_hidden = true);

    let error = adapter.block_on(adapter.channel.fetch_history(&convert_id(GENERAL), Position(1))).unwrap_err();

    assert!(matches!(&error, SendError::Rejected(reason) if reason.contains("Read Message History")), "{error:?}");
}
