//! The binary exports the metrics that the alerts, the dashboard and the manual name, and their values change as
//! expected.

use std::collections::BTreeSet;
use std::time::Duration;

use threadbound_testkit::discord::{FaultKind, FaultRule, GENERAL, Route};
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all};
use crate::fixtures::monitor::{ALERTS, MonitoredGateway, load_dashboard_queries};

const MANUAL: &str = include_str!("../../../../../docs/operations.md");

/// The `_bucket`, `_count` and `_sum` series of a histogram count as one name.
fn extract_metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let names = words.filter(|word| word.starts_with("threadbound_"));
    names
        .map(|name| ["_bucket", "_count", "_sum"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name))
        .collect()
}

impl MonitoredGateway {
    fn scrape_samples(&self) -> String {
        self.http_get("/metrics").1.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n")
    }

    fn get_value(&self, series: &str) -> Option<f64> {
        let prefix = format!("threadbound_{series} ");
        self.scrape_samples().replace("{}", "").lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
    }

    #[track_caller]
    fn wait_for_value(&self, series: &str, expected: u32) {
        wait_until(&format!("{series} is {expected}"), || self.get_value(series) == Some(expected.into()));
    }

    #[track_caller]
    fn wait_until_positive(&self, series: &str) {
        wait_until(&format!("{series} rises"), || self.get_value(series).is_some_and(|value| value > 0.0));
    }
}

#[test]
fn the_dashboard_and_the_manual_name_exactly_what_is_exported_and_the_alerts_nothing_else() {
    let gateway = MonitoredGateway::start();
    gateway.run_charged_turn();
    gateway.wait_for_value(r#"tokens_total{agent="scripted",project=""}"#, 100);
    assert_eq!(gateway.get_value(r#"cost_total{agent="scripted",project="",currency="USD"}"#), Some(0.25));
    let samples = gateway.scrape_samples();
    let exported = extract_metric_names(&samples);
    assert_eq!(extract_metric_names(&load_dashboard_queries().join(" ")), exported);
    assert_eq!(extract_metric_names(MANUAL), exported);
    let alerted = extract_metric_names(ALERTS);
    assert!(!alerted.is_empty() && alerted.is_subset(&exported), "{alerted:?}");
}

#[test]
fn spawns_turns_and_idempotent_replays_are_counted() {
    let gateway = MonitoredGateway::start();
    let (harness, thread) = (&gateway.harness, gateway.thread);
    gateway.wait_for_value(r#"spawns_total{backend="native",code="ok"}"#, 1);
    gateway.wait_for_value(r#"account_up{account="discord"}"#, 1);
    gateway.wait_for_value("delivery_lag_seconds_count", 2);
    harness.send_and_expect(GENERAL, "/acp spawn codex", "ACP_SESSION_INIT_FAILED");
    gateway.wait_for_value(r#"spawns_total{backend="native",code="ACP_SESSION_INIT_FAILED"}"#, 1);

    let prompt = harness.send_message(thread, "do: gate middle; say done");
    gateway.wait_for_value(r#"sessions{state="running"}"#, 1);
    gateway.wait_for_value("live_agents", 1);
    gateway.wait_for_value("queue_wait_seconds_count", 2);
    gateway.wait_for_value("turn_seconds_count", 1);
    harness.discord.redeliver_event(prompt);
    gateway.wait_for_value("idempotent_replays_total", 1);
    harness.agent.open_gate("middle");
    gateway.wait_for_value("turn_seconds_count", 2);
    harness.send_message(thread, "do: fail");
    gateway.wait_for_value(r#"runs_total{backend="native",outcome="failed"}"#, 1);
    harness.send_message(thread, "/acp close");
    gateway.wait_for_value("live_agents", 0);
    assert_eq!(harness.count_occurrences(thread, "done"), 1, "the replayed prompt runs once");
}

#[test]
fn platform_errors_are_counted() {
    let gateway = MonitoredGateway::start();
    let (harness, thread) = (&gateway.harness, gateway.thread);
    for fault in [FaultKind::RateLimit(Duration::from_millis(50)), FaultKind::Fail(500)] {
        harness.discord.inject(FaultRule::on(Route::CreateMessage, fault));
        harness.assert_session_responds(thread);
    }
    gateway.wait_until_positive(r#"rate_limits_total{account="discord"}"#);
    gateway.wait_until_positive(r#"send_retries_total{account="discord"}"#);

    harness.discord.update_settings(|settings| settings.blocked_words.push("forbidden".into()));
    harness.send_and_expect(thread, "do: say forbidden", "ACP_DELIVERY_FAILED");
    gateway.wait_for_value(r#"rejected_sends_total{account="discord"}"#, 1);
    gateway.wait_for_value("parked_messages", 1);

    harness.discord.stop_listening();
    gateway.wait_for_value(r#"account_up{account="discord"}"#, 0);
    harness.run_cli(&["prompt", &harness.get_session_key(thread), "unheard"]);
    gateway.wait_until_positive("pending_messages");
    assert_eq!(gateway.http_get("/healthz").0, 200);
}

#[test]
fn stale_binding_is_counted_until_a_message_is_routed_to_it() {
    let gateway = MonitoredGateway::start();
    let orphan_sql = "PRAGMA foreign_keys = OFF; UPDATE acp_bindings SET session_key = 'lost'";
    gateway.harness.open_store().execute_batch(orphan_sql).unwrap();
    gateway.wait_for_value("stale_bindings", 1);
    gateway.harness.send_and_expect(gateway.thread, "hello", "ACP_STALE_BINDING");
    gateway.wait_for_value("stale_bindings_met_total", 1);
    gateway.wait_for_value("stale_bindings", 0);
    assert!(!gateway.harness.agent.prompts().contains(&"hello".to_owned()));
}

#[test]
fn store_is_reported_down_while_commits_fail() {
    let gateway = MonitoredGateway::start();
    gateway.wait_for_value("store_up", 1);
    let lock = gateway.harness.open_store();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    gateway.harness.send_and_expect(gateway.thread, "meanwhile", "ACP_STORE_UNAVAILABLE");
    gateway.wait_until_positive(r#"actor_restarts_total{reason="store"}"#);
    gateway.wait_for_value("store_up", 0);
    let (status, body) = gateway.http_get("/healthz");
    assert_contains_all(&format!("{status} {body}"), &["503 ", "ACP_STORE_UNAVAILABLE"]);
    drop(lock);
    gateway.wait_for_value("store_up", 1);
    assert_eq!(gateway.http_get("/healthz").0, 200);
}
