//! An invalid row is skipped and reported. An unreadable file aborts the import before anything is written.

use std::fs;

use serde_json::{Value, json};

use crate::openclaw::support::{
    BINDINGS_PATH, SESSIONS_PATH, assert_row, build_binding, build_session_entry, build_session_key, create_harness,
    create_state_directory, run_export, run_import, write_file,
};

fn with_field(mut row: Value, path: &str, value: impl Into<Value>) -> Value {
    *path.split('.').fold(&mut row, |row, field| &mut row[field]) = value.into();
    row
}

#[test]
fn invalid_session_does_not_block_other_imports() {
    let harness = create_harness();
    let invalid_entry = |field: &str, value: &str| with_field(build_session_entry("/work"), field, value);
    let sessions = json!({
        "a:good": build_session_entry("/work"),
        "a:mode": invalid_entry("acp.mode", "forever"),
        "a:relative": build_session_entry("work"),
        "a:backend": invalid_entry("acp.backend", "other"),
        "a:agent": invalid_entry("acp.agent", "../up"),
        "a:null": null,
        "a:two words": build_session_entry("/work"),
        "long".repeat(19): build_session_entry("/work"),
    });
    let rows = &run_import(&harness, create_state_directory(&harness, &sessions, &json!({})))["sessions"];
    assert_row(rows, "good", "imported", "");
    for (key, reason) in [
        ("mode", "acp.mode"),
        ("relative", "absolute path"),
        ("backend", "`other`"),
        ("agent", "must contain only letters"),
        ("null", "not a JSON object"),
        ("words", "letters"),
        ("long", "longer"),
    ] {
        assert_row(rows, key, "skipped", reason);
    }
}

#[test]
fn duplicate_labels_and_bindings_are_imported_once() {
    let harness = create_harness();
    let labelled = |label| with_field(build_session_entry("/work"), "label", label);
    let bound_at = |time: u64, thread, session| with_field(build_binding(thread, session), "boundAt", time);
    let sessions = json!({ "a:1": labelled("api"), "a:2": labelled("API") });
    let bindings =
        json!({ "old": bound_at(1, 7, "a:1"), "new": bound_at(2, 8, "a:1"), "taken": build_binding(8, "a:2") });
    let report = run_import(&harness, create_state_directory(&harness, &sessions, &bindings));
    assert_row(&report["sessions"], "a:2", "imported", "Its label");
    assert_row(&report["bindings"], "new", "imported", "");
    assert_row(&report["bindings"], "old", "skipped", "newer thread");
    assert_row(&report["bindings"], "taken", "skipped", "`a:1`");
}

#[test]
fn bom_crlf_lone_surrogates_and_numeric_ids_are_accepted() {
    let harness = create_harness();
    let numeric = with_field(build_binding(0, "a:1"), "threadId", 1_589_697_843_117_948_929_u64);
    let directory = create_state_directory(&harness, &json!({}), &json!({ "thread": numeric }));
    let sessions =
        format!("\u{feff}{:#}", json!({ "a:1": with_field(build_session_entry("/work"), "subject", "HALF") }));
    write_file(&directory.join(SESSIONS_PATH), sessions.replace('\n', "\r\n").replace("HALF", r"\ud83e"));
    assert_row(&run_import(&harness, directory)["bindings"], "thread", "imported", "");
    harness.run_cli(&["export", "openclaw", "--to", "out"]);
    assert!(
        fs::read_to_string(harness.workspace().join("out").join(BINDINGS_PATH))
            .unwrap()
            .contains("1589697843117948929")
    );
}

#[test]
fn unreadable_file_is_reported_and_nothing_is_imported() {
    for (file, content) in [
        ("agents/other/sessions/sessions.json", r#"{"a:1": {"#),
        (BINDINGS_PATH, r#"{"version": 2, "bindings": {}}"#),
        ("state/openclaw.sqlite", "not a database"),
    ] {
        let harness = create_harness();
        let directory = create_state_directory(
            &harness,
            &json!({ build_session_key("codex", 1): build_session_entry("/work") }),
            &json!({}),
        );
        write_file(&directory.join(file), content);
        let output = harness.run_cli(&["import", "openclaw", "--from", directory.to_str().unwrap()]);
        assert!(!output.status.success() && output.stderr.contains(file), "{output:?}");
        assert_eq!(run_export(&harness), json!({}));
    }
}

#[test]
fn non_openclaw_directory_is_rejected() {
    let output = create_harness().run_cli(&["import", "openclaw", "--from", "nowhere"]);
    assert!(!output.status.success() && output.stderr.contains("~/.openclaw"), "{output:?}");
}
