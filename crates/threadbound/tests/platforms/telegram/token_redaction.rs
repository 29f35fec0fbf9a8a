//! The token is part of every request URL and must not appear anywhere else.

use std::fs;

use threadbound_testkit::platform::{Platform, PlatformFault};
use threadbound_testkit::telegram::{FaultKind, FaultRule, TOKEN};

use super::{assert_session_responds, create_harness, private_chat_id, wait_for_log};

fn token_secret() -> &'static str {
    TOKEN.split_once(':').unwrap().1
}

#[test]
fn no_failure_puts_the_token_in_a_log_a_chat_a_prompt_or_the_store() {
    let mut harness = create_harness();
    harness.set_env("THREADBOUND_LOG", "trace");
    let error_echoing_path = |status| FaultKind::Fail(status, "Bad Request: nothing at {path}".into());
    for fault in [FaultKind::DropRequest, FaultKind::HtmlPage(200), FaultKind::HtmlPage(502), error_echoing_path(400)] {
        harness.platform.inject_fault(FaultRule::on("getUpdates", fault));
    }
    for fault in [FaultKind::DropRequest, FaultKind::HtmlPage(407), error_echoing_path(500)] {
        harness.platform.inject_fault(FaultRule::on("sendMessage", fault));
    }
    harness
        .platform
        .inject_fault(FaultRule::on("editMessageText", error_echoing_path(400)).containing("No open sessions"));
    harness.start_gateway();

    harness.send_and_expect(&private_chat_id(), "/acp sessions", "nothing at");
    harness.send_and_expect(&private_chat_id(), "do: env", "PATH");
    harness.platform.inject(PlatformFault::DropConnection);
    assert_session_responds(&harness, &private_chat_id());

    assert!(!harness.platform.has_pending_fault());
    let doctor = harness.run_cli(&["doctor"]);
    let store_bytes =
        ["db", "db-wal"].map(|extension| fs::read(harness.store_file().with_extension(extension)).unwrap()).concat();
    let agent_input = format!("{:?}", harness.agent.received_messages());
    for text in [
        harness.read_log(),
        harness.bot_text(&private_chat_id()),
        agent_input,
        doctor.stdout,
        String::from_utf8_lossy(&store_bytes).into_owned(),
    ] {
        assert!(!text.contains(token_secret()), "{text}");
    }
}

#[test]
fn connection_failure_is_reported_without_the_token() {
    let harness = create_harness();
    harness.configure("channels.telegram.apiBase", harness.platform.api_base().replace("http:", "https:"));

    harness.spawn_gateway();
    wait_for_log(&harness, "degraded");

    let doctor = harness.run_cli(&["doctor"]);
    assert!(doctor.stdout.contains("A request to Telegram failed"), "{doctor:?}");
    assert!(!format!("{doctor:?}{}", harness.read_log()).contains(token_secret()));
}
