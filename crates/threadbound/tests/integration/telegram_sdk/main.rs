//! Checks the simulator and the adapter against an independent reference: grammY and its published types. Run with
//! `.ci/real sdks`.

use std::collections::BTreeSet;
use std::process::{Child, Command, Output};
use std::{env, fs};

use serde_json::json;
use tempfile::TempDir;
use threadbound_gateway::channels;
use threadbound_gateway::core::chat::conversation::{self, Attachment, Content, ConversationAction, Urgency};
use threadbound_gateway::core::config::{Account, Secret};
use threadbound_testkit::harness::Harness;
use threadbound_testkit::platform::{File, MessageDraft, Platform, TestUser};
use threadbound_testkit::telegram::{Call, FORUM, GROUP, TOKEN, Telegram};
use threadbound_testkit::wait::wait_until;

/// Imports are resolved relative to the file, so the script is written under the packages' directory.
fn write_script(name: &str, text: &str) -> TempDir {
    let directory = TempDir::new_in(env::var("REAL_SDKS").expect("run this with `.ci/real sdks`")).unwrap();
    fs::write(directory.path().join(name), text).unwrap();
    directory
}

/// Type-checks each call's parameters and result with `tsc`.
fn type_check(calls: &[Call]) -> Output {
    let mut text =
        "import type { ApiMethods, Message } from '@grammyjs/types';\ndeclare const api: ApiMethods<never>;\n"
            .to_owned();
    for Call { method, params, response, .. } in calls {
        text += &format!("api.{method}({});\n", if *params == json!({}) { String::new() } else { params.to_string() });
        if let Some(result) = response.as_ref().and_then(|response| response.get("result")) {
            // The types require this field to be `undefined` in a replied-to message, which JSON cannot express.
            let result =
                result.to_string().replace(r#""reply_to_message":{"#, "reply_to_message:{reply_to_message:undefined,");
            // This method's return type omits the file that the caption belongs to.
            let alternative_type = if method == "editMessageCaption" { " | Message" } else { "" };
            text += &format!("({result}) satisfies ReturnType<typeof api.{method}>{alternative_type};\n");
        }
    }
    let directory = write_script("calls.mts", &text);
    let arguments = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "calls.mts"];
    Command::new("tsc").args(arguments).current_dir(&directory).output().unwrap()
}

#[track_caller]
fn assert_well_typed(calls: &[Call]) {
    let Output { status, stdout, .. } = type_check(calls);
    assert!(status.success(), "{}", String::from_utf8_lossy(&stdout));
}

fn build_document(caption: &str) -> MessageDraft {
    let file = File { name: "notes.txt".into(), media_type: "text/plain".into(), bytes: "some notes".into() };
    MessageDraft { file: Some(file), ..MessageDraft::text(caption) }
}

struct NodeProcess(Child);

impl Drop for NodeProcess {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
fn grammy_drives_the_simulator() {
    let (telegram, directory) = (Telegram::start(), write_script("bot.mts", include_str!("bot.mts")));
    telegram.upgrade_group(GROUP, false);
    let arguments = ["bot.mts", &telegram.api_base(), TOKEN, &GROUP.to_string()];
    let mut node = NodeProcess(Command::new("node").args(arguments).current_dir(&directory).spawn().unwrap());
    let wait_for_text = |conversation: &str, text: &str| {
        wait_until(&format!("the bot says {text}"), || {
            telegram.read_bot_messages(conversation).into_iter().find(|message| message.text == text)
        })
    };

    telegram.run_command(&telegram.get_test_channel(), "acp spawn");
    let topic = wait_until("there is a topic", || telegram.find_thread_for("0"));
    telegram.click_labeled_button(TestUser::Owner, &topic, &wait_for_text(&topic, "🦀 Ready").id, "Go");
    wait_for_text(&topic, "Pressed");
    assert_eq!(wait_for_text(&topic, "Attached").files[0].bytes, b"whole");
    let upload = telegram.send(TestUser::Owner, &topic, &build_document("🦀 see `this`"));
    wait_for_text(&topic, "Read some notes for this");
    let private_chat = telegram.open_direct_chat(TestUser::Owner);
    telegram.edit(&private_chat, &telegram.send(TestUser::Owner, &private_chat, &MessageDraft::text("old")), "new");

    assert!(wait_until("the bot stops", || node.0.try_wait().unwrap()).success());
    assert!(telegram.has_queued_reaction(&topic, &upload) && telegram.get_title(&topic) == "second name");
    assert_eq!(telegram.list_violations(), ["sendMessage: \"Bad Request: message is too long\""]);
    assert_well_typed(&telegram.inspect(|state| state.calls.clone()));
}

/// Calls the adapter as the gateway would.
fn send_uncommon_requests(telegram: &Telegram, topic: &str, file_id: String) {
    let account = Account {
        token: Some(Secret::new(TOKEN)),
        api_base: Some(telegram.api_base()),
        ..Account::new("telegram".into())
    };
    let (adapter, topic) = (channels::adapter(&account).unwrap(), topic.into());
    let file = Some(conversation::File { name: "a.txt".into(), bytes: "a".into() });
    let attachment =
        Attachment { name: String::new(), media_type: None, size: None, is_voice_note: false, source: file_id };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let message = adapter.post(&topic, &"key".into(), &Content { file, ..Content::text("**a**") }).await.unwrap();
        adapter.edit(&topic, &message, &Content::text("**b**"), Urgency::Final).await.unwrap();
        adapter.reply(&topic, &message, "c").await.unwrap();
        adapter.show_typing(&topic).await;
        adapter.download(&attachment, 100).await.unwrap();
        let queued_reaction =
            |is_present| ConversationAction::QueuedReaction { message: message.clone(), present: is_present };
        for action in [queued_reaction(true), queued_reaction(false), ConversationAction::Rename("d".into())] {
            adapter.apply_action(&topic, &action).await.unwrap();
        }
        telegram.update(|state| state.chat_mut(FORUM).is_forum = false);
        adapter.post(&topic, &"key".into(), &Content::text("astray")).await.unwrap_err();
    });
}

#[test]
fn the_adapters_requests_have_the_published_types() {
    let harness = Harness::new(env!("CARGO_BIN_EXE_threadbound"), Telegram::start());
    let private_chat = harness.platform.open_direct_chat(TestUser::Owner);
    harness.configure("channels.telegram.allowChannels", [&FORUM.to_string(), &private_chat]).start_gateway();
    let get_calls = || harness.platform.inspect(|state| state.calls.clone());

    harness.run_cli(&["doctor"]);
    let topic = harness.spawn_thread("");
    harness.send_and_expect(&topic, r"do: say # a\n> **b** *c* ~~d~~ `e` @name\n\n~~~rust\nf\n~~~\nend", "end");
    let table = r"do: say # a\n> **b** https://a.example\n\n|c|d|\n|-|:-:|\n|*e* ~~f~~ `g`||\n\n~~~sh\nh\n~~~\nrich";
    assert!(harness.send_and_expect(&topic, table, "rich").text.contains("c\td"));
    harness.send_and_expect(&private_chat, &format!("do: end; ask echo {}", "y".repeat(4050)), "Approval needed");
    harness.click_button(TestUser::Owner, &private_chat, "Reject");
    harness.wait_for_bot_text(&private_chat, "Outcome: reject.");
    let upload = harness.platform.send(TestUser::Unauthorized, &private_chat, &build_document(""));
    send_uncommon_requests(&harness.platform, &topic, format!("{private_chat}_{upload}"));

    let expected = "answerCallbackQuery createForumTopic deleteMessage editForumTopic editMessageCaption \
        editMessageMedia editMessageText getChat getChatMember getFile getMe getUpdates getWebhookInfo sendChatAction \
        sendDocument sendMessage setMessageReaction setMyCommands";
    harness.wait_until("each kind of request has been made", || {
        let methods: BTreeSet<_> = get_calls().into_iter().map(|call| call.method).collect();
        expected.split(' ').all(|method| methods.contains(method))
    });
    assert_eq!(harness.platform.list_violations(), [""; 0]);
    assert_well_typed(&get_calls());

    let mut misspelt = get_calls().into_iter().find(|call| call.method == "sendMessage").unwrap();
    misspelt.params["link_preview_options"] = json!({ "is_disable": true });
    assert!(String::from_utf8_lossy(&type_check(&[misspelt]).stdout).contains("is_disable"));
}
