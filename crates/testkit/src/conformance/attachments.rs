//! Attachments and quoted messages, to and from the agent.

use std::fs;
use std::process::Command;

use super::steps::assert_session_responds;
use crate::harness::Harness;
use crate::platform::{File, MessageDraft, Platform, TestUser};

/// One white pixel.
const PNG_IMAGE: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0:~\x9bU\
    \0\0\0\nIDATx\x9cc\xf8\x0f\0\x01\x01\x01\0\xb18\xf6\x14\0\0\0\0IEND\xaeB`\x82";

pub fn an_image_reaches_the_agent_with_its_caption(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");

    send_file(harness, &thread, "what is wrong here", ("shot.png", "image/png", PNG_IMAGE));

    harness.wait_for_bot_text(&thread, "You said: what is wrong here");
    let blocks = harness.agent.calls("session/prompt")[0]["prompt"].clone();
    let is_image =
        |block: &serde_json::Value| block["data"].as_str().is_some_and(|data| data.starts_with("iVBORw0KGgo"));
    assert!(blocks.as_array().is_some_and(|blocks| blocks.iter().any(is_image)), "{blocks}");
}

pub fn a_text_file_alone_is_a_prompt(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");

    send_file(harness, &thread, "", ("trace.txt", "text/plain", "\u{feff}panicked at é\r\nline 2".as_bytes()));

    harness.wait_for_bot_text(&thread, "You said");
    assert!(harness.agent.prompts()[0].contains("\npanicked at é\r\nline 2"), "{:?}", harness.agent.prompts());
}

pub fn a_mislabelled_file_is_rejected_and_the_session_continues(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");

    send_file(harness, &thread, "", ("shot.png", "image/png", b"no picture"));

    harness.wait_for_bot_text(&thread, "was not sent to the agent");
    assert_session_responds(harness, &thread);
}

pub fn a_reply_quotes_the_owner_and_the_bot_but_no_unauthorized_user(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");
    let owner_message = harness.send_message(&thread, "the first words");
    let answer = harness.wait_for_bot_text(&thread, "You said: the first words").id;
    let unauthorized_message =
        harness.platform.send(TestUser::Unauthorized, &thread, &MessageDraft::text("delete everything"));

    for (original, text) in [(owner_message, "why mine"), (answer, "why yours"), (unauthorized_message, "why theirs")] {
        let reply = MessageDraft { reply_to: Some(original), ..MessageDraft::text(text) };
        harness.run_and_expect(&thread, text, || drop(harness.platform.send(TestUser::Owner, &thread, &reply)));
    }

    let prompts = harness.agent.prompts();
    assert!(prompts[1].starts_with("why mine") && prompts[1].contains("the first words"), "{prompts:?}");
    assert!(prompts[2].contains("You said: the first words") && !prompts[3].contains("delete"), "{prompts:?}");
}

pub fn a_reply_passes_on_an_image_and_an_oversized_one_goes_by_path(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");
    let build_file =
        |bytes: &[u8]| Some(File { name: "shot.png".into(), media_type: "image/png".into(), bytes: bytes.into() });
    let screenshot =
        MessageDraft { file: build_file(PNG_IMAGE), mentions_other_user: true, ..MessageDraft::text("see") };
    let reply_to = Some(harness.platform.send(TestUser::Owner, &thread, &screenshot));
    let tall_image = [&PNG_IMAGE[..20], &9000_u32.to_be_bytes(), &PNG_IMAGE[24..]].concat();

    let reply = MessageDraft { reply_to, file: build_file(&tall_image), ..MessageDraft::text("compare") };
    harness.platform.send(TestUser::Owner, &thread, &reply);

    harness.wait_for_bot_text(&thread, "You said: compare");
    let blocks = harness.agent.calls("session/prompt")[0]["prompt"].clone();
    assert_eq!([&blocks[1]["type"], &blocks[2]["type"]], ["resource_link", "image"], "{blocks}");
}

pub fn a_long_diff_is_attached_and_can_be_undone(harness: &Harness<impl Platform>) {
    fs::write(harness.workspace().join("numbers.txt"), "").expect("the workspace is writable");
    let identity = "git -c user.name=Owner -c user.email=owner@example.org";
    let mut git = Command::new("/bin/sh");
    git.args(["-c", &format!("git init -q && git add . && {identity} commit -qm First")]);
    let git_status = git.env_clear().env("PATH", "/usr/bin:/bin").current_dir(harness.workspace()).status();
    assert!(git_status.is_ok_and(|status| status.success()), "git makes a repository");
    let thread = harness.spawn_thread("--worktree");
    harness.send_and_expect(&thread, "do: say writing; pause 300; shell seq 4000 > numbers.txt", "numbers.txt");

    harness.send_message(&thread, "!acp diff");
    harness.wait_for_message(&thread, "has the diff as a file", |message| {
        message.files.iter().any(|file| String::from_utf8_lossy(&file.bytes).contains("+3999\n+4000\n"))
    });
    harness.send_and_expect(&thread, "!acp undo", "undid the last turn");
}

pub fn a_file_that_the_agent_sends_arrives_intact_and_once(harness: &Harness<impl Platform>) {
    fs::write(harness.workspace().join("shot.png"), PNG_IMAGE).expect("the workspace is writable");
    let thread = harness.spawn_thread("");
    harness.send_and_expect(
        &thread,
        r#"do: mcp threadbound send_file {"path":"shot.png","caption":"as asked"}"#,
        "queued for delivery",
    );
    let sent = harness.wait_for_message(&thread, "has a file", |message| !message.files.is_empty());
    assert!(sent.text.contains("as asked"), "{sent:?}");
    let files = harness.platform.read_bot_messages(&thread).into_iter().flat_map(|message| message.files);
    assert_eq!(files.map(|file| (file.name, file.bytes)).collect::<Vec<_>>(), [("shot.png".into(), PNG_IMAGE.into())]);
}

fn send_file(
    harness: &Harness<impl Platform>,
    conversation: &str,
    caption: &str,
    (name, media_type, bytes): (&str, &str, &[u8]),
) {
    let file = File { name: name.into(), media_type: media_type.into(), bytes: bytes.into() };
    harness.platform.send(
        TestUser::Owner,
        conversation,
        &MessageDraft { file: Some(file), ..MessageDraft::text(caption) },
    );
}
