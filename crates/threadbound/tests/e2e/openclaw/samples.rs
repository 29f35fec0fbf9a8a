//! Both layouts are imported completely and idempotently, and can be exported again.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use threadbound_gateway::store::Sqlite;
use threadbound_gateway::store::admin::invariants;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::openclaw::support::{
    JSON_SAMPLE, SESSIONS_PATH, assert_row, build_session_key, create_database, create_harness, dump_store,
    get_outcomes, read_files_recursively, run_cli_json, run_export, run_import, write_file,
};

#[test]
fn json_layout_is_imported_and_each_invalid_row_is_reported() {
    let harness = create_harness();
    let report = run_import(&harness, JSON_SAMPLE);
    let (sessions, bindings) = (&report["sessions"], &report["bindings"]);
    assert_eq!(get_outcomes(sessions), [["imported"; 6].as_slice(), &["skipped"; 2]].concat());
    assert_row(sessions, "0001", "imported", "`mode=plan`");
    assert_row(sessions, "0002", "imported", "not retried");
    assert_row(sessions, "0004", "imported", "`/work-dir/web`");
    assert_row(sessions, "0005", "imported", "handle cannot be parsed");
    assert_row(sessions, "main:main", "skipped", "no `acp` field");
    for (thread, expected) in [("101", "expiry"), ("102", "expiry"), ("104", r#""notes":[]"#)] {
        assert_row(bindings, thread, "imported", expected);
    }
    assert_row(bindings, "107", "skipped", "subagent");
    assert_row(bindings, "108", "skipped", "channelId");
    assert_row(bindings, "109", "skipped", "missing");

    assert_eq!(invariants::check(&mut Sqlite::open(&harness.store_file()).unwrap()), Ok(Vec::new()));
    assert!(!format!("{report} {:?}", dump_store(&harness)).contains("example-not-a-token"));
}

#[test]
fn sqlite_layout_imports_the_same_data_and_is_not_modified() {
    let (from_files, harness) = (create_harness(), create_harness());
    run_import(&from_files, JSON_SAMPLE);
    let directory = harness.directory().join("open claw #1?");
    drop(create_database(&directory));
    write_file(&directory.join(SESSIONS_PATH), "left over");
    let before = read_files_recursively(&directory);

    let report = run_import(&harness, &directory);
    assert_eq!(
        (get_outcomes(&report["sessions"]), get_outcomes(&report["bindings"])),
        (vec!["imported"], vec!["imported"])
    );
    assert_eq!(report["superseded"], json!([directory.join(SESSIONS_PATH)]));
    assert_eq!(
        run_export(&harness),
        json!({ build_session_key("codex", 1): run_export(&from_files)[build_session_key("codex", 1)] })
    );
    assert!(
        read_files_recursively(&directory) == before
            && !format!("{:?}", dump_store(&harness)).contains("example-not-a-token")
    );
}

#[test]
fn rows_in_the_wal_are_imported() {
    let harness = create_harness();
    let _open_connection = create_database(&harness.home());
    assert_eq!(get_outcomes(&run_import(&harness, harness.home())["sessions"]), ["imported"]);
}

#[test]
fn a_second_import_changes_nothing() {
    let harness = create_harness();
    drop(create_database(&harness.home()));
    run_import(&harness, JSON_SAMPLE);
    let before = dump_store(&harness);
    for directory in [Path::new(JSON_SAMPLE), &harness.home()] {
        let report = run_import(&harness, directory);
        assert!(!report.to_string().contains(r#""imported""#), "{report}");
        assert_row(&report["bindings"], "101", "present", "");
    }
    assert_eq!(dump_store(&harness), before);
}

#[test]
fn dry_run_gives_the_same_report_and_writes_nothing() {
    let harness = create_harness();
    let dry_run = ["import", "openclaw", "--dry-run", "--from", JSON_SAMPLE];
    assert!(harness.run_cli(&dry_run).stdout.contains("Sessions: 6 to import, 0 present, 2 skipped"));
    assert!(!harness.store_file().exists());

    harness.start_gateway();
    let mut dry_run_report = run_cli_json(&harness, &[dry_run.as_slice(), &["--json"]].concat());
    assert_eq!((run_export(&harness), dry_run_report["dryRun"].take()), (json!({}), json!(true)));
    dry_run_report["dryRun"] = false.into();
    assert_eq!(run_import(&harness, JSON_SAMPLE), dry_run_report);
}

#[test]
fn exported_acp_fields_match_the_source_and_the_session_listing() {
    let harness = create_harness();
    run_import(&harness, JSON_SAMPLE);
    // Discord would report that the sample's threads do not exist, which would close their sessions.
    harness.configure("channels", ()).spawn_gateway();
    wait_until("the gateway answers", || harness.run_cli(&["sessions"]).status.success());
    let (exported, listing) = (run_export(&harness), run_cli_json(&harness, &["sessions", "--json"]));
    let source_sessions: Value =
        serde_json::from_slice(&fs::read(Path::new(JSON_SAMPLE).join(SESSIONS_PATH)).unwrap()).unwrap();
    for (key, entry) in source_sessions.as_object().unwrap() {
        let mut view = entry["acp"].as_object().unwrap().clone();
        view.retain(|field, _| field != "identity" && field != "runtimeOptions");
        if view["state"] == "running" {
            view["state"] = "idle".into();
        }
        assert_eq!((&exported[key]["acp"], &exported[key]["label"]), (&json!(view), &entry["label"]));
        let listed = listing.as_array().unwrap().iter().find(|session| session["key"] == *key);
        assert_eq!(listed.unwrap()["acp"], json!(view));
    }
}

#[test]
fn export_round_trips_through_import() {
    let (first, second) = (create_harness(), create_harness());
    run_import(&first, JSON_SAMPLE);
    let export_files = |harness: &DiscordHarness| {
        assert!(harness.run_cli(&["export", "openclaw", "--to", "out"]).status.success());
        read_files_recursively(&harness.workspace().join("out"))
            .into_values()
            .map(String::from_utf8)
            .collect::<Vec<_>>()
    };
    let files = export_files(&first);
    let report = run_import(&second, first.workspace().join("out"));
    assert_eq!(
        (get_outcomes(&report["sessions"]), get_outcomes(&report["bindings"])),
        (vec!["imported"; 6], vec!["imported"; 3])
    );
    assert_eq!(export_files(&second), files);

    let second_export = first.run_cli(&["export", "openclaw", "--to", "out"]);
    assert!(!second_export.status.success() && second_export.stderr.contains("not empty"), "{second_export:?}");
}
