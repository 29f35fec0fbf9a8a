//! Times searches and usage reports, for the operator and for a user who owns few sessions.

use reqwest::Method;
use serde_json::Value;
use threadbound_testkit::discord::{COLLEAGUE, GENERAL, OWNER};
use threadbound_testkit::harness::DiscordHarness;

use super::Measurements;
use crate::api::ApiClient;
use crate::measure::measure_duration;

/// Only one session has this word.
pub(super) const RARE_WORD: &str = "zymurgy";
/// Every session has these words.
const COMMON_WORDS: &str = "say done flood tools";

/// Searches until the whole history is indexed, as it is after an upgrade.
pub(super) fn wait_for_index(api: &ApiClient) {
    while api.call(Method::GET, "/v1/search?text=done", &Value::Null)["indexing"] == true {}
}

pub(super) fn measure_reports(harness: &DiscordHarness, api: &ApiClient, measurements: &mut Measurements) {
    for (name, text) in [("a rare word", RARE_WORD), ("a common word", "done"), ("four common words", COMMON_WORDS)] {
        let search = || {
            let response = api.call(Method::GET, &format!("/v1/search?text={text}"), &Value::Null);
            assert!(response["total"].as_u64() > Some(0), "{response}");
        };
        measurements.add(&format!("`GET /v1/search`, {name}"), measure_duration(search));
    }
    for period in ["month", "all"] {
        let report = || api.call(Method::GET, &format!("/v1/usage?period={period}"), &Value::Null);
        measurements.add(&format!("`GET /v1/usage`, {period}"), measure_duration(report));
    }
    for (name, user, command, option) in [
        ("`/acp search`, common words, an admin", OWNER, "acp search", ("text", COMMON_WORDS)),
        ("`/acp search`, common words, an owner of 5 sessions", COLLEAGUE, "acp search", ("text", COMMON_WORDS)),
        ("`/acp search`, a rare word, an owner of 5 sessions", COLLEAGUE, "acp search", ("text", RARE_WORD)),
        ("`/acp usage`, an owner of 5 sessions", COLLEAGUE, "acp usage", ("period", "month")),
    ] {
        let run_command = || {
            let id = harness.discord.run_slash_command(user, GENERAL, command, &[(option.0, option.1.into())]);
            harness.discord.wait_until(|state| state.replies(id).first().copied().cloned())
        };
        measurements.add(name, measure_duration(run_command));
    }
}
