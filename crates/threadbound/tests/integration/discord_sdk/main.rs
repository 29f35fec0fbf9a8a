//! Runs discord.js's clients against the simulator, and checks the adapter's requests and the simulator's responses and
//! events against `discord-api-types`. Run with `.ci/real sdks`.

mod type_check;

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use threadbound_testkit::conformance::approvals::click_after_reading;
use threadbound_testkit::conformance::live_check::run_live_check;
use threadbound_testkit::discord::{
    COLLEAGUE, DEVELOPERS, Discord, FaultKind, FaultRule, GENERAL, Id, OWNER, Post, Route, STRANGER, TOKEN,
};
use threadbound_testkit::harness::Harness;
use threadbound_testkit::platform::{MessageDraft, Platform, TestUser};
use threadbound_testkit::wait::wait_until;

use self::type_check::{format_assertion, format_traffic, type_check, write_script};

#[test]
fn discord_js_can_use_the_simulator() {
    let (discord, channel) = (Discord::start(), GENERAL.to_string());
    let directory = write_script("drive.mts", include_str!("drive.mts"));
    discord.inject(FaultRule::on(Route::CurrentUser, FaultKind::RateLimit(Duration::from_millis(200))));
    let arguments = ["drive.mts", &discord.api_base(), TOKEN, &channel];
    let mut node = Command::new("node").args(arguments).current_dir(&directory).spawn().unwrap();
    let mut wait_until_or_exit = |description: &str, condition: &dyn Fn() -> bool| {
        wait_until(description, || condition() || node.try_wait().unwrap().is_some());
    };
    let find_message =
        |text: &str| discord.read_bot_messages(&channel).into_iter().find(|message| message.text == text);
    wait_until_or_exit("the client listens and has asked", &|| find_message("Go on?").is_some());
    if let Some(question) = find_message("Go on?") {
        discord.send(TestUser::Owner, &channel, &MessageDraft { mentions_bot: true, ..MessageDraft::text("hello") });
        discord.click_labeled_button(TestUser::Owner, &channel, &question.id, "Yes");
        wait_until_or_exit("the click is answered", &|| find_message("Clicked").is_some());
        discord.request_reconnect();
        wait_until_or_exit("the client has resumed", &|| discord.inspect(|state| state.gateway_stats().resumes == 1));
        discord.send_message(OWNER, GENERAL, "bye");
    }
    assert!(node.wait().unwrap().success(), "{}", discord.format_transcript());
    assert_eq!(discord.inspect(|state| state.gateway_stats().identifies), 1);
}

/// Makes the adapter send each of its requests, and the simulator each of its events.
fn exercise_adapter(harness: &Harness<Discord>) {
    let (discord, thread) = (&harness.platform, harness.spawn_thread(""));
    let thread_id = Id(thread.parse().unwrap());
    discord.start_typing(OWNER, thread_id);
    harness.send_and_expect(&thread, &format!("do: ask make {}", "all ".repeat(600)), "Approval needed");
    let (queued, deleted) = (harness.send_message(&thread, "queued"), harness.send_message(&thread, "deleted"));
    harness.wait_until("both are marked", || discord.has_queued_reaction(&thread, &deleted));
    discord.edit(&thread, &queued, "edited");
    discord.delete(&thread, &deleted);
    harness.run_and_expect(&thread, "belongs to another user", || {
        harness.click_button(TestUser::Unauthorized, &thread, "Allow");
    });
    click_after_reading(harness, &thread, "Allow");
    harness.wait_for_bot_text(&thread, "You said: edited");
    let question = harness.send_and_expect(&thread, r#"do: form {"properties":{"name":{}}}"#, "The agent asks");
    let question = discord.inspect(|state| state.message(Id(question.id.parse().unwrap())).clone());
    let click = discord.click(OWNER, question.id, question.button("Type an answer").unwrap());
    discord.wait_until(|state| state.interaction(click).modal.is_some());
    harness.run_and_expect(&thread, "Filled", || _ = discord.submit_modal(click, "typed"));
    harness.send_message(&thread, "!acp model");
    harness.wait_for_message(&thread, "has a menu", |message| message.buttons.len() > 1);
    harness.send_message(&thread, "!acp rename Renamed");
    harness.wait_until("the thread is renamed", || discord.get_title(&thread).contains("Renamed"));
    discord.autocomplete(OWNER, GENERAL, "acp spawn", "agent", "s");
    harness.run_and_expect(&GENERAL.to_string(), "spawn", || discord.run_command(&GENERAL.to_string(), "acp help"));
    harness.send_and_expect(&discord.open_direct_chat(TestUser::Owner), "direct", "You said: direct");
    discord.forward(OWNER, GENERAL, &Post { text: "forwarded".into(), ..Post::default() });

    harness.kill_gateway();
    discord.send_message(COLLEAGUE, GENERAL, &format!("hello <@&{DEVELOPERS}>"));
    discord.send(TestUser::Owner, &thread, &MessageDraft { reply_to: Some(queued), ..MessageDraft::text("missed") });
    discord.archive_thread(thread_id);
    discord.invalidate_sessions();
    harness.start_gateway();
    harness.wait_until("it is backfilled", || harness.agent.prompts().iter().any(|prompt| prompt.contains("missed")));
    let resume_count = discord.inspect(|state| state.gateway_stats().resumes);
    discord.request_reconnect();
    discord.wait_until(|state| state.gateway_stats().resumes > resume_count && state.is_bot_online());
    discord.request_heartbeat();
    discord.wait_until(|state| state.gateway_stats().heartbeats > 0);
    harness.run_cli(&["doctor"]);
    run_live_check(harness);
}

#[test]
fn every_request_response_and_event_has_the_published_type() {
    let harness = Harness::new(env!("CARGO_BIN_EXE_threadbound"), Discord::start());
    harness.platform.record_traffic();
    harness.platform.update_settings(|settings| drop(settings.roles.insert(STRANGER, vec![DEVELOPERS])));
    harness.configure("channels.discord.allowRoles", [DEVELOPERS]).start_gateway();
    exercise_adapter(&harness);
    harness.kill_gateway();

    let traffic = harness.platform.get_traffic();
    let output = type_check(&format_traffic(&traffic));
    assert!(output.is_empty(), "{output}");
    let routes: BTreeSet<_> = traffic.exchanges.iter().map(|(call, _)| format!("{:?}", call.route)).collect();
    let events = traffic.events.iter().filter_map(|event| event["t"].as_str().map(str::to_owned));
    let opcodes = traffic.commands.iter().map(|command| format!("op{}", command["op"]));
    let covered: BTreeSet<_> = routes.into_iter().chain(events).chain(opcodes).collect();
    let expected = "GatewayBot CurrentUser CurrentApplication CurrentGuilds GetMember GetChannel EditChannel DeleteChannel \
        ThreadFromMessage History CreateMessage GetMessage EditMessage DeleteMessage React Unreact PutCommands Callback \
        FollowUp EditReply AddThreadMember READY GUILD_CREATE MESSAGE_CREATE MESSAGE_UPDATE MESSAGE_DELETE THREAD_CREATE THREAD_UPDATE \
        THREAD_DELETE INTERACTION_CREATE op1 op2 op6";
    let missing: Vec<_> = expected.split(' ').filter(|name| !covered.contains(*name)).collect();
    assert_eq!(missing, [""; 0], "{covered:?}");
}

#[test]
fn the_type_check_notices_a_surplus_field_a_malformed_button_and_an_incomplete_event() {
    let button = json!({ "components": [{ "type": 1, "components": [{ "type": 2, "style": 2, "label": "a" }] }] });
    let source = [
        format_assertion(&json!({ "content": "a", "nonce": "1" }), "RESTPatchAPIChannelMessageJSONBody"),
        format_assertion(&button, "RESTPostAPIChannelMessageJSONBody"),
        format_assertion(
            &json!({ "op": 0, "s": 1, "t": "MESSAGE_DELETE", "d": { "id": "1" } }),
            "GatewayDispatchPayload",
        ),
    ];
    assert_eq!(type_check(&source.concat()).matches("error TS").count(), 3);
}
