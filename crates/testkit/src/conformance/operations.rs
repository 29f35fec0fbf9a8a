//! Operator features outside the chat: proxies, `doctor` and config reload.

use serde_json::{Value, json};

use super::steps::assert_session_responds;
use crate::harness::{Harness, Signal};
use crate::platform::{Feature, HttpProxy, MessageDraft, Platform, TestUser};

pub fn requests_and_events_use_the_proxy_from_the_environment(harness: &mut Harness<impl Platform>) {
    let proxy =
        HttpProxy::start(harness.platform.get_account_config()["apiBase"].as_str().expect("the server is on loopback"));
    harness.set_env("HTTP_PROXY", proxy.url());
    harness.kill_and_restart();

    let thread = harness.spawn_thread("");
    let prompt = harness.send_message(&thread, "do: say roundabout");
    harness.wait_for_bot_text(&thread, "roundabout");

    let (received, sent) = if harness.supports(Feature::Plaintext) {
        ("do: say roundabout", "roundabout")
    } else {
        (&*prompt, "ciphertext")
    };
    assert!(proxy.get_received_text().contains(received), "the prompt came another way");
    assert!(proxy.get_sent_text().contains(sent), "the answer went another way");
}

pub fn doctor_reports_no_error_for_the_account(harness: &Harness<impl Platform>) {
    harness.send_and_expect(
        &harness.platform.open_direct_chat(TestUser::Owner),
        "!acp doctor",
        harness.platform.name(),
    );

    let report: Value =
        serde_json::from_str(&harness.run_cli(&["doctor", "--json"]).stdout).expect("the report is JSON");
    let diagnostics =
        report.as_array().into_iter().flatten().filter(|diagnostic| diagnostic["subject"] == harness.platform.name());
    let severities: Vec<_> = diagnostics.map(|diagnostic| &diagnostic["level"]).collect();
    assert!(severities.len() > 1 && severities.iter().all(|severity| *severity != "fault"), "{report:#}");
}

pub fn a_reload_updates_the_allowlist(harness: &Harness<impl Platform>) {
    let (thread, key) = (harness.spawn_thread(""), format!("channels.{}.allowFrom", harness.platform.name()));
    let reload = |allowed: Value, expected_count| {
        harness.configure(&key, allowed).signal_gateway(Signal::HUP);
        harness
            .wait_until("the config is reloaded", || harness.read_log().matches("reloaded").count() == expected_count);
    };

    reload(json!([]), 1);
    harness.platform.send(
        TestUser::Owner,
        &thread,
        &MessageDraft { mentions_bot: true, ..MessageDraft::text("!acp close") },
    );
    harness.wait_until("the message is rejected", || harness.read_log().contains("ignored a user"));
    reload(harness.platform.get_account_config()["allowFrom"].clone(), 2);

    assert_session_responds(harness, &thread);
}
