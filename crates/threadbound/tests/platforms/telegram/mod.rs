//! Telegram-specific tests, with the real binary against the simulator. `conformance` has the tests that all platforms
//! share.

mod adapter;
mod chats;
mod doctor;
mod input;
mod merged_messages;
mod native;
mod polling;
mod sending;
mod spool;
mod token_redaction;
mod topics;

use threadbound_testkit::harness::Harness;
use threadbound_testkit::platform::{File, Platform};
use threadbound_testkit::telegram::{Call, Media, OWNER, Post, Telegram, Upload};

type TelegramHarness = Harness<Telegram>;

fn create_harness() -> TelegramHarness {
    Harness::new(env!("CARGO_BIN_EXE_threadbound"), Telegram::start())
}

fn start_harness() -> TelegramHarness {
    let harness = create_harness();
    harness.start_gateway();
    harness
}

/// Returns the id of the owner's private chat with the bot.
fn private_chat_id() -> String {
    OWNER.to_string()
}

fn get_calls(harness: &TelegramHarness, method: &str) -> Vec<Call> {
    harness.platform.inspect(|state| state.calls_to(method))
}

/// Runs one more turn, so that all earlier output has been delivered when this returns.
#[track_caller]
fn assert_session_responds(harness: &TelegramHarness, conversation: &str) {
    harness.send_and_expect(conversation, "do: say carried on", "carried on");
    assert_eq!(harness.platform.list_violations(), [""; 0]);
}

#[track_caller]
fn wait_for_log(harness: &TelegramHarness, text: &str) {
    harness.wait_until(&format!("the log holds {text:?}"), || harness.read_log().contains(text));
}

/// Builds a post with a file that consists of a JPEG header followed by `last_byte`.
fn build_photo(caption: &str, last_byte: u8) -> Post {
    let bytes = [&b"\xff\xd8\xff\xc0\0\x0b\x08\0\x01\0\x01\x01\x01\x11"[..], &[last_byte]].concat();
    let file = File { name: "photo.jpg".into(), media_type: "image/jpeg".into(), bytes };
    Post { upload: Some(Upload { media: Media::Photo, file }), ..Post::text(caption) }
}
