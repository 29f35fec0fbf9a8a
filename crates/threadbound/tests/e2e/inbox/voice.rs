//! Voice notes, and each key of `acp.transcription`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use threadbound_testkit::discord::OWNER;
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};

const AUDIO: &[u8] = b"OggS\0some sound";
const API_KEY: &str = "the-transcribers-key-0123456789";

/// Starts a mock transcription endpoint that serves one request. Joining the handle returns that request.
fn start_mock_endpoint(harness: &DiscordHarness, status: u16, body: String) -> JoinHandle<String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1/audio/transcriptions", listener.local_addr().unwrap());
    harness.configure("acp.transcription.url", url);
    thread::spawn(move || {
        let (mut stream, mut request, mut byte) = (listener.accept().unwrap().0, Vec::new(), [0]);
        // The last boundary of a multipart body.
        while !request.ends_with(b"--\r\n") {
            stream.read_exact(&mut byte).unwrap();
            request.extend(byte);
        }
        write!(stream, "HTTP/1.1 {status} \r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        String::from_utf8(request).unwrap()
    })
}

#[test]
fn a_voice_note_becomes_a_prompt_through_the_configured_endpoint_model_and_key() {
    let harness = create_harness();
    let request = start_mock_endpoint(&harness, 200, r#"{"text":" Fix the cart. "}"#.into());
    let thread = harness
        .configure("acp.transcription.model", "tiny-ears")
        .configure("acp.transcription.apiKey", API_KEY)
        .start_with_session();

    harness.discord.send_voice_note(OWNER, thread, AUDIO);

    harness.wait_for_bot_text(thread, "🎤 Fix the cart.");
    harness.wait_for_bot_text(thread, "You said: Fix the cart.");
    let expected_parts =
        ["POST /v1/audio/transcriptions", API_KEY, "tiny-ears", "voice-message.ogg", "OggS\0some sound"];
    assert_contains_all(&request.join().unwrap(), &expected_parts);
}

#[test]
fn endpoint_failure_is_reported_without_leaking_the_api_key() {
    let harness = create_harness();
    let request = start_mock_endpoint(&harness, 401, format!(r#"{{"error":"{API_KEY} is wrong"}}"#));
    fs::write(harness.directory().join("key.txt"), format!("{API_KEY}\r\n")).unwrap();
    let thread = harness.configure("acp.transcription.apiKeyFile", "key.txt").start_with_session();

    harness.discord.send_voice_note(OWNER, thread, AUDIO);

    harness.wait_for_bot_text(thread, "could not be transcribed");
    harness.assert_session_responds(thread);
    assert_contains_all(&request.join().unwrap(), &[&format!("Bearer {API_KEY}\r\n"), "whisper-1"]);
    assert!(harness.count_occurrences(thread, API_KEY) == 0 && !harness.read_log().contains(API_KEY));
    assert_eq!(harness.agent.prompts(), ["carry on"]);
}

#[test]
fn missing_endpoint_is_reported_with_the_config_key() {
    let (harness, thread) = start_harness_with_session();

    harness.discord.send_voice_note(OWNER, thread, AUDIO);

    harness.wait_for_bot_text(thread, "`acp.transcription.url`");
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["carry on"]);
}
