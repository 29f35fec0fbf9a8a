//! Redaction of secrets, for any chunking.

use proptest::prelude::*;
use threadbound_core::text::{Redactor, RedactorState};

use crate::split_into_chunks;

const TOKEN: &str = "MTIzNDU2Nzg5.GabcdE.0123456789-abcdefghij";

fn build_redactor(secrets: &[&str]) -> Redactor {
    Redactor::new(secrets.iter().map(|&secret| secret.to_owned()))
}

/// With a restart after every chunk.
fn redact_chunks(secrets: &[&str], chunks: &[&str]) -> String {
    let mut stored = serde_json::to_string(&RedactorState::default()).unwrap();
    let output = chunks.iter().map(|chunk| {
        let mut state = serde_json::from_str(&stored).unwrap();
        let output = build_redactor(secrets).redact_stream(&mut state, chunk);
        stored = serde_json::to_string(&state).unwrap();
        assert!(secrets.iter().all(|secret| !stored.contains(&secret[..4])));
        output
    });
    output.collect()
}

#[test]
fn each_secret_is_replaced_and_short_values_are_left_alone() {
    let redactor = build_redactor(&[TOKEN, "short", ""]);
    assert_eq!(redactor.redact(&format!("short {TOKEN}{TOKEN}.")), "short [redacted][redacted].");
    assert!(!format!("{redactor:?}").contains(TOKEN));
}

#[test]
fn overlapping_secrets_leave_nothing_of_either() {
    assert_eq!(build_redactor(&["abcdefgh", "abcdefghijkl", "ijklmnop"]).redact("<abcdefghijklmnop>"), "<[redacted]>");
}

#[test]
fn a_secret_streamed_by_character_shows_only_its_prefix() {
    assert_eq!(
        redact_chunks(&[TOKEN], &split_into_chunks(&format!("a {TOKEN} b"), &[1])),
        "a MTIzNDU2Nzg5.Ga[redacted] b"
    );
    assert_eq!(
        redact_chunks(&["hunter22"], &split_into_chunks("hunter22 hunter22", &[1])),
        "hunt[redacted] hunt[redacted]"
    );
}

#[test]
fn a_failed_partial_match_does_not_hide_an_overlapping_match() {
    assert_eq!(redact_chunks(&["ababab12"], &["ab", "ab", "", "ab", "ab", "12", "!"]), "abab[redacted]!");
}

#[test]
fn text_that_only_starts_like_a_secret_passes() {
    assert_eq!(redact_chunks(&[TOKEN], &["MTIz", "NDU2Nzg5.GabcdE.other"]), "MTIzNDU2Nzg5.GabcdE.other");
}

#[test]
fn stored_state_is_valid_after_the_secrets_change() {
    let mut state = RedactorState::default();
    build_redactor(&[TOKEN]).redact_stream(&mut state, &TOKEN[..10]);
    assert_eq!(Redactor::default().redact_stream(&mut state, "on"), "on");
}

proptest! {
    #![proptest_config(crate::build_seeded_config())]

    #[test]
    fn however_a_secret_is_chunked_only_its_start_shows(
        secret in "[XYZÉ]{8,48}",
        before in "[a-c é]{0,9}",
        after in "[a-c é]{0,9}",
        sizes in prop::collection::vec(1..20usize, 1..6),
    ) {
        let secrets = Redactor::new([secret.clone()]);
        let mut state = RedactorState::default();
        let text = format!("{before}{secret}{after}");
        let output: String = split_into_chunks(&text, &sizes).iter().map(|chunk| secrets.redact_stream(&mut state, chunk)).collect();
        let start = output.strip_prefix(&before).and_then(|rest| rest.strip_suffix(&format!("[redacted]{after}")));
        prop_assert!(start.is_some_and(|start| secret.starts_with(start) && start.len() <= 15.min(secret.len() / 2)));
    }

    #[test]
    fn text_without_a_secret_passes_byte_for_byte(text in "[MTIz é\n]{0,60}", size in 1..5usize) {
        prop_assert_eq!(redact_chunks(&[TOKEN], &split_into_chunks(&text, &[size])), text);
    }
}
