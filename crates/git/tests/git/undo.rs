use threadbound_core::workspace::changes::UndoRequest;
use threadbound_git::FILE_LIMIT;

use crate::fixture::{ADD_SUBMODULE, Fixture, read_file_tree};

const SETUP: &str = "ln -s b link; echo x > run; echo x > private; chmod 600 private; echo x > g
    mkdir -p d/e empty locked; echo x > d/e/f; chmod 640 d/e/f; chmod 700 d; echo x > locked/x; chmod 750 locked";
const EVERY_KIND_OF_CHANGE: &str = r#"ln -sf src/a link; chmod +x run; rm private; rm -r d g empty; echo file > d
    mkdir -p g new/deep; echo x > g/h; echo x > new/deep/x; mv b renamed; echo more >> renamed; echo y > locked/y
    chmod 555 locked; rm -r src; ln -s .. src
    for name in ' a b' '-rf' '*' ':(top)' 'é"\' "$(printf 'x\ny\tz')"; do echo x > "./$name"; done"#;

#[tokio::test]
async fn every_kind_of_change_is_undone_and_redone_exactly() {
    for is_fast in [false, true] {
        let fixture = Fixture::new();
        fixture.run(SETUP);
        fixture.end_turn(&fixture.start_turn().await).await;
        let original_files = fixture.read_files();
        let script = EVERY_KIND_OF_CHANGE;
        let changes = if is_fast { fixture.run_fast_turn(script).await } else { fixture.run_turn(script).await };
        let final_files = fixture.read_files();
        let undone = fixture.undo(&changes).await;
        assert_eq!(fixture.read_files(), original_files);
        assert_eq!((undone.changes.files, undone.kept_paths.total_count), (changes.files, 0));
        let redone = fixture.undo(&undone.changes).await;
        assert_eq!(fixture.read_files(), final_files);
        fixture.undo(&redone.changes).await;
        assert_eq!(fixture.read_files(), original_files);
    }
}

#[tokio::test]
async fn undo_fails_and_reports_a_file_that_was_changed_after_the_turn() {
    for (edit, name) in [
        ("echo user >> b", "`b`"),
        ("echo user >> c", "`c`"),
        ("chmod 600 b", "`b`"),
        ("rm b", "`b`"),
        ("echo src/a >> .git/info/exclude; echo user > src/a", "`src/a`"),
        ("mkdir src/a; echo user > src/a/.env", "`src/a`"),
    ] {
        let fixture = Fixture::new();
        let changes = fixture.run_turn("echo agent > b; echo agent > c; rm src/a").await;
        fixture.run(edit);
        fixture.assert_undo_rejected(&changes, &format!("{name} changed after the turn")).await;
    }
}

#[tokio::test]
async fn later_edit_to_another_file_is_kept_and_redo_detects_conflicts() {
    let fixture = Fixture::new();
    let changes = fixture.run_turn("echo agent > b; mkdir new; echo agent > new/c").await;
    fixture.run("echo user > src/a; echo user > new/notes");
    let undone = fixture.undo(&changes).await;
    assert_eq!(fixture.run("cat b src/a new/*"), "two\nuser\nuser\n");
    fixture.run("echo user >> b");
    fixture.assert_undo_rejected(&undone.changes, "`b` changed after").await;
}

#[tokio::test]
async fn rejected_redo_names_the_undo_and_its_backup() {
    let fixture = Fixture::new();
    let undone = fixture.undo(&fixture.run_turn("echo agent > b").await).await;
    fixture.run("echo user >> b");
    let request = UndoRequest { is_redo: true, ..fixture.build_undo_request(&undone.changes) };

    let error = fixture.git.undo(&fixture.session, &fixture.checkout, request).await.unwrap_err();

    assert_eq!(error.cause, "Nothing was redone: `b` changed after the undo, and that edit would be lost.");
    assert!(error.fix.starts_with("Copy the turn's files from the backup directory"), "{error}");
    assert_eq!(fixture.run(&format!("cat {}/b", undone.backup_directory.unwrap())), "agent\n");
}

#[tokio::test]
async fn undo_rejects_an_edit_that_overlaps_the_first_snapshot() {
    for (path, has_listing) in [("b", true), ("b", false), ("notes", true), ("notes", false)] {
        let fixture = Fixture::new().enter_worktree().await;
        fixture.run(&format!("echo user >> {path}"));
        let time = if has_listing { fixture.list_turn_start().await } else { fixture.read_clock() };
        fixture.run(&format!("{{ cat {path}; echo agent; }} > next; mv next {path}"));
        let changes = fixture.end_turn(&fixture.snapshot_start(time).await).await.unwrap();
        fixture.assert_undo_rejected(&changes, &format!("`{path}` changed as the turn started")).await;
    }
}

#[tokio::test]
async fn undo_rejects_an_edit_that_overlaps_the_last_snapshot() {
    for edit in ["echo user >> b", "rm b"] {
        let fixture = Fixture::new();
        let before = fixture.start_turn().await;
        fixture.run("echo agent >> b");
        let ended_at = fixture.read_clock();
        fixture.run(edit);
        let changes = fixture.snapshot_end(&before, ended_at).await.unwrap();
        fixture.assert_undo_rejected(&changes, "`b` changed as the turn started or just after").await;
    }
}

#[tokio::test]
async fn an_edit_during_the_turn_stays_on_disk_after_undo_close_and_erasure() {
    let fixture = Fixture::new().enter_worktree().await;
    let changes = fixture.run_turn("echo agent >> b; echo user >> b; echo user > src/notes").await;
    let backup_directory = fixture.undo(&changes).await.backup_directory.unwrap();
    let cleanup = fixture.close().await;
    fixture.git.erase_session(&fixture.session).await.unwrap();
    assert!(!cleanup.is_directory_kept && backup_directory.starts_with(&cleanup.backup_directory.unwrap()));
    assert_eq!(fixture.run_in(backup_directory, "cat b src/notes"), "two\nagent\nuser\nuser\n");
}

#[tokio::test]
async fn files_that_the_turn_only_exposed_or_moved_stay_and_are_named() {
    let setup = format!(
        "{ADD_SUBMODULE}; echo data >> .gitignore; git commit -qam ignore; mkdir data; echo user > data/rows
        echo notes >> .git/info/exclude; echo user > notes; echo user > .env; echo user > ~/outside
        git init -q inner; echo user > inner/rows"
    );
    for (script, path, expected_name) in [
        ("mv data fixtures", "fixtures/rows", "fixtures/rows"),
        ("mv data/rows rows; echo agent >> rows", "rows", "rows"),
        ("cp -R data fixtures; rm -r data", "fixtures/rows", "fixtures/rows"),
        ("mv .env src/a", "src/a", ".env"),
        ("mv ~/outside inside", "inside", "inside"),
        ("rm -rf inner/.git", "inner/rows", ""),
        ("rm -rf inner/.git; mv inner outer", "outer/rows", "outer/rows"),
        (": > .git/info/exclude", "notes", ""),
        (": > .gitignore", "data/rows", ""),
        ("git add -f data", "data/rows", ""),
        ("echo user > sub/code; rm sub/.git", "sub/code", ""),
    ] {
        for is_fast in [false, true] {
            let fixture = Fixture::new();
            fixture.run(&setup);
            fixture.end_turn(&fixture.start_turn().await).await;
            let script = format!("{script}; echo agent > b");
            let changes = if is_fast { fixture.run_fast_turn(&script).await } else { fixture.run_turn(&script).await };
            let kept_names = fixture.undo(&changes).await.kept_paths.names;
            assert!(fixture.run(&format!("cat b {path}")).starts_with("two\nuser\n"), "{script} {is_fast}");
            let is_named = kept_names.iter().any(|name| name == expected_name);
            assert!(is_named || expected_name.is_empty() || is_fast, "{script}: {kept_names:?}");
        }
    }
}

#[tokio::test]
async fn an_initialized_submodule_and_changed_ignored_files_stay_and_are_named() {
    let fixture = Fixture::new();
    fixture.run(&format!("{ADD_SUBMODULE}; printf 'cache\\nbuild\\n' >> .git/info/exclude"));
    let fixture = fixture.enter_worktree().await;
    fixture.run("rm -r sub/code sub/.git $(git rev-parse --git-dir)/modules; echo user > .env; mkdir -p cache/deep build; touch cache/deep/x build/x");
    let script = "git submodule -q update --init; echo agent >> .env; echo agent > cache/deep/x; echo agent > b";
    let report = fixture.undo(&fixture.run_turn(script).await).await;
    assert_eq!(report.kept_paths.names, [".env", "cache", "sub"]);
    assert_eq!(fixture.run("cat b sub/code .env"), "two\nlibrary\nuser\nagent\n");
}

#[tokio::test]
async fn files_that_the_turn_starts_to_ignore_or_puts_in_a_nested_repository_are_restored() {
    let fixture = Fixture::new();
    fixture.run("echo user > notes; echo user > src/notes");
    let original_files = fixture.read_files();
    let script = "echo notes >> .gitignore; echo agent > notes; git init -q src; rm src/notes; echo agent > src/a";
    fixture.undo(&fixture.run_turn(script).await).await;
    assert_eq!(fixture.read_files(), original_files);
}

#[tokio::test]
async fn undo_names_the_commits_and_the_staged_changes_that_stay() {
    let fixture = Fixture::new().enter_worktree().await;
    let changes = fixture.run_fast_turn("echo agent > b; git commit -qam Earlier").await;
    let undone = fixture.undo(&changes).await;
    assert!(undone.kept_commits.total_count == 1 && undone.kept_commits.names[0].ends_with(" Earlier"));
    assert_eq!(fixture.undo(&undone.changes).await.kept_commits.total_count, 0);

    let changes = fixture.run_turn("echo more >> b; echo new > c").await;
    fixture.run("git commit -qam Later; git add c");
    let undone = fixture.undo(&changes).await;
    assert!(undone.kept_commits.total_count == 1 && undone.kept_commits.names[0].ends_with(" Later"));
    assert_eq!(undone.staged_paths.names, ["c"]);
}

/// Reverses a completed undo to each state in which a kill can leave a path, for every path at once.
#[tokio::test]
async fn a_repeat_after_a_kill_completes_the_undo_and_reports_the_same() {
    for interruption in [
        "true",
        "rm -r b src",
        "rm -r b src; mv ~/shop.undo/1/c .; mkdir -p ~/shop.undo/staging; echo torn > ~/shop.undo/staging/0",
        "rm -r b src; mv ~/shop.undo/1/* .",
        "rm src/a; chmod 755 src",
    ] {
        let fixture = Fixture::new();
        fixture.run("chmod 700 src");
        let original_files = fixture.read_files();
        let changes = fixture.run_turn("echo agent > b; echo agent > c; rm -r src").await;
        let report = fixture.undo(&changes).await;
        let backups = read_file_tree(&fixture.home.join("shop.undo"));
        fixture.run(interruption);
        assert_eq!(fixture.undo(&changes).await, report, "{interruption}");
        assert_eq!(fixture.read_files(), original_files, "{interruption}");
        assert_eq!(read_file_tree(&fixture.home.join("shop.undo")), backups, "{interruption}");
    }
}

#[tokio::test]
async fn a_repeat_leaves_and_names_a_file_that_was_edited_during_the_outage() {
    let fixture = Fixture::new();
    let changes = fixture.run_turn("echo agent > b; echo agent > src/a").await;
    fixture.undo(&changes).await;
    fixture.run("mv ~/shop.undo/1/b b; echo user > src/a");
    assert_eq!(fixture.undo(&changes).await.kept_paths.names, ["src/a"]);
    assert_eq!(fixture.run("cat b src/a"), "two\nuser\n");
}

#[tokio::test]
async fn files_that_git_converts_are_restored_byte_for_byte() {
    let fixture = Fixture::new();
    fixture.run("git config filter.x.clean 'tr a-z A-Z'; git config filter.x.smudge 'tr A-Z a-z'
        printf 'coded filter=x\\n*.bat text eol=crlf\\n' > .gitattributes; echo plain > coded; printf 'a\\r\\nb\\r\\n' > x.bat
        git add .; git commit -qm converted; touch -t 203701010000 .git/index");
    let original_files = fixture.read_files();
    let changes = fixture.run_turn("echo more >> coded; printf 'c\\r\\n' >> x.bat").await;
    assert_eq!((changes.added, changes.removed), (2, 0));
    fixture.undo(&changes).await;
    assert_eq!(fixture.read_files(), original_files);
}

#[tokio::test]
async fn undo_fails_if_another_path_would_have_to_be_removed() {
    for (script, edit, name) in
        [("rm b; mkdir b; echo agent > b/x", "echo user > b/.env", "`b/.env`"), ("rm -r src", "ln -s .. src", "`src`")]
    {
        let fixture = Fixture::new();
        let changes = fixture.run_turn(script).await;
        fixture.run(edit);
        fixture.assert_undo_rejected(&changes, &format!("{name} would have to be removed")).await;
    }
}

#[tokio::test]
async fn no_file_is_lost_for_being_too_large_before_or_after_a_turn() {
    let fixture = Fixture::new();
    let grow = |names| format!("for name in {names}; do dd if=/dev/null of=$name bs=1 seek={}; done", FILE_LIMIT + 1);
    fixture.run(&grow("shrunk untouched"));
    let changes = fixture.run_turn(&format!("echo less > shrunk; {}", grow("b new"))).await;
    assert_eq!(changes.paths, ["b", "new", "shrunk"]);

    let report = fixture.undo(&changes).await;
    assert_eq!(
        (report.changes.paths, report.kept_paths.names),
        (vec!["b".into()], vec!["new".into(), "shrunk".into()])
    );
    assert_eq!(fixture.run("cat b shrunk"), "two\nless\n");
    let sizes =
        ["new", "untouched", "../shop.undo/1/b"].map(|name| fixture.checkout.join(name).metadata().unwrap().len());
    assert_eq!(sizes, [FILE_LIMIT + 1; 3]);
}

#[tokio::test]
async fn new_files_are_kept_if_the_turn_modified_an_ignored_directory_that_is_not_generated() {
    for (script, is_kept) in [
        ("rm data/x", true),
        ("rm data/deep/x", true),
        ("rm data/x; touch data/y", true),
        ("cat data/x", false),
        ("rm target/x node_modules/x cache/x; touch target/y", false),
    ] {
        let fixture = Fixture::new();
        fixture.run(
            "for name in data data/deep target node_modules cache; do
            echo $name >> .git/info/exclude; mkdir $name; echo user > $name/x; done; touch cache/CACHEDIR.TAG",
        );
        let changes = fixture.run_turn(&format!("cat data/x > copy; echo agent > b; {script}")).await;
        let kept_names = fixture.undo(&changes).await.kept_paths.names;
        assert_eq!(kept_names.iter().any(|name| name == "copy"), is_kept, "{script}");
        assert_eq!(fixture.run("cat b; test ! -e copy || cat copy"), if is_kept { "two\nuser\n" } else { "two\n" });
    }
}

#[tokio::test]
async fn end_time_equal_to_the_start_time_makes_every_change_unattributable() {
    let fixture = Fixture::new().enter_worktree().await;
    let time = fixture.list_turn_start().await;
    let before = fixture.snapshot_start(time).await;
    fixture.read_clock();
    fixture.run("echo agent >> b");
    let changes = fixture.snapshot_end(&before, time).await.unwrap();
    fixture.assert_undo_rejected(&changes, "`b` changed as the turn started").await;
}
