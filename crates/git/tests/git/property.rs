//! Interleaves random file operations by a user and an agent with undo, redo and close.
//!
//! Every write is a unique line. Whatever the scripts themselves destroy is not the gateway's loss, so each check
//! compares the lines that are reachable just before a gateway operation with those that are reachable after it.
//! `GIT_PROPERTY_SEEDS=100..200` runs other seeds than the default.

use std::collections::BTreeSet;
use std::ops::Range;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use threadbound_core::workspace::changes::Changes;

use crate::fixture::{ADD_SUBMODULE, FileTree, Fixture, read_file_tree};

const DEFAULT_SEEDS: Range<u64> = 0..6;
const STEP_COUNT: usize = 8;
const FILES: [&str; 10] = ["b", "c", "src/a", "src/d", ".env", "data/x", "data/y", "inner/x", "sub/code", "new/deep/x"];
const DIRECTORIES: [&str; 5] = ["src", "data", "inner", "new", "moved"];
/// Prints the content of every commit that a ref holds, in the repository and in each nested one.
const PRINT_COMMITTED_LINES: &str = r#"
    print_commits() { git --git-dir="$1" --work-tree=/ log --all $2 --format= -p -m --text 2>/dev/null || true; }
    print_commits ~/shop/.git "$REFLOG"
    find ~/trees ~/shop/.git/worktrees -type d \( -name .git -o -path '*/modules/sub' \) -prune 2>/dev/null |
        while read -r path; do print_commits "$path" --reflog; done"#;

/// An undo that can still be requested.
struct PendingUndo {
    changes: Changes,
    /// The files before the turn, if an undo must restore exactly those.
    expected_files: Option<FileTree>,
}

struct Simulation {
    fixture: Fixture,
    random: TestRng,
    line_count: usize,
    /// Lines that the user wrote while no turn was running.
    user_lines: BTreeSet<String>,
    pending_undo: Option<PendingUndo>,
    log: Vec<String>,
}

impl Simulation {
    fn pick_index(&mut self, count: usize) -> usize {
        self.random.next_u32() as usize % count
    }

    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.pick_index(options.len())]
    }

    /// One operation, which may fail. With `is_plain`, one that touches only files which snapshots cover.
    fn generate_operation(&mut self, author: &str, is_plain: bool) -> String {
        self.line_count += 1;
        let line = format!("line-{author}-{}", self.line_count);
        let files = if is_plain { &FILES[..4] } else { &FILES[..] };
        let (file, other_file) = (self.pick(files), self.pick(files));
        let (directory, other_directory) = (self.pick(&DIRECTORIES), self.pick(&DIRECTORIES));
        let create_parent = format!("mkdir -p $(dirname {file})");
        let operation = match self.pick_index(if is_plain { 8 } else { 24 }) {
            0 | 1 | 8 => format!("{create_parent}; echo {line} >> {file}"),
            2 | 9 => format!("{create_parent}; echo {line} > {file}"),
            3 => format!("{{ cat {file}; echo {line}; }} > ~/next; cp ~/next {file}.tmp && mv {file}.tmp {file}"),
            4 => format!("rm {file}"),
            5 | 10 => format!("{create_parent}; mv {other_file} {file}"),
            6 => format!("test -L {file} || chmod {} {file}", self.pick(&["600", "755", "664"])),
            7 => format!("rm {file} && ln -s missing/{line} {file}"),
            11 => format!("test -e {other_directory} || mv {directory} {other_directory}"),
            12 => {
                format!("test -e {other_directory} || {{ cp -R {directory} {other_directory} && rm -rf {directory}; }}")
            }
            13 => format!("echo {directory} >> {}", self.pick(&[".gitignore", "~/shop/.git/info/exclude"])),
            14 => format!(": > {}", self.pick(&[".gitignore", "~/shop/.git/info/exclude"])),
            15 => format!("git init -q {directory} && cd {directory} && git add -A && git commit -qm nested"),
            16 => format!("rm -rf {}/.git", self.pick(&["inner", "sub", directory])),
            17 => "git submodule -q update --init".into(),
            18 => format!("test -e sub/.git && cd sub && echo {line} >> code && git commit -qam sub"),
            19 => "git add -A; git commit -qm work".into(),
            20 => "git commit -qam work; git reset -q --hard HEAD~".into(),
            21 => format!("git checkout -q {}", self.pick(&["--detach", "-b topic", "-"])),
            22 => "git stash -q".into(),
            _ => format!("chmod 700 {directory}; git gc -q --prune=now"),
        };
        format!("({operation}) >/dev/null 2>&1 || true")
    }

    fn run_operations(&mut self, author: &str, is_plain: bool) {
        let operations: Vec<_> = (0..=self.pick_index(3)).map(|_| self.generate_operation(author, is_plain)).collect();
        let script = operations.join("\n");
        self.fixture.run(&script);
        self.log.push(format!("{author}:\n{script}"));
    }

    fn run_user_step(&mut self) {
        self.run_operations("user", false);
        if let Some(pending_undo) = &mut self.pending_undo {
            pending_undo.expected_files = None;
        }
    }

    async fn run_turn(&mut self) {
        let (is_plain, is_fast, has_listing) =
            (self.pick_index(3) == 0, self.pick_index(2) == 0, self.pick_index(4) > 0);
        self.log.push(format!("turn: plain {is_plain}, fast {is_fast}, listing {has_listing}"));
        let original_files = self.fixture.read_files();
        let time = if has_listing { self.fixture.list_turn_start().await } else { self.fixture.read_clock() };
        if is_fast {
            self.run_operations("agent", is_plain);
        }
        let repository_state = self.fixture.list_refs_and_objects();
        let before = self.fixture.snapshot_start(time).await;
        self.assert_repository_unchanged(&repository_state);
        self.run_operations("agent", is_plain);
        if self.pick_index(3) == 0 {
            self.run_operations("concurrent", is_plain);
        }
        let ended_at = self.fixture.read_clock();
        let has_late_edit = self.pick_index(5) == 0;
        if has_late_edit {
            self.run_operations("user", false);
        }
        let repository_state = self.fixture.list_refs_and_objects();
        let changes = self.fixture.snapshot_end(&before, ended_at).await;
        self.assert_repository_unchanged(&repository_state);
        let expected_files = (is_plain && !is_fast && !has_late_edit).then_some(original_files);
        let earlier_undo = self.pending_undo.take().map(|undo| PendingUndo { expected_files: None, ..undo });
        self.pending_undo = changes.map(|changes| PendingUndo { changes, expected_files }).or(earlier_undo);
    }

    /// Returns `true` if the undo was applied.
    async fn run_undo(&mut self) -> bool {
        let Some(PendingUndo { changes, expected_files }) = self.pending_undo.take() else { return false };
        let (files, repository_state) = (self.fixture.read_files(), self.fixture.list_refs_and_objects());
        let lines_on_disk = self.list_lines_on_disk();
        let result = self.fixture.try_undo(&changes).await;
        self.log.push(format!("undo: {result:?}"));
        self.assert_repository_unchanged(&repository_state);
        self.assert_subset(&lines_on_disk, &self.list_lines_on_disk(), "undo lost lines");
        let Ok(report) = result else {
            let cause = result.unwrap_err().cause;
            self.check(
                cause.starts_with("Nothing was undone") && self.fixture.read_files() == files,
                "refusal changed files",
            );
            self.check(expected_files.is_none() || !cause.contains("changed a"), "undo refused an undisturbed turn");
            self.pending_undo = Some(PendingUndo { changes, expected_files });
            return false;
        };
        // A line that the user wrote outside a turn must not even move to the backup directory.
        let user_lines = &extract_lines(&files) & &self.user_lines;
        let restored_files = self.fixture.read_files();
        self.assert_subset(&user_lines, &extract_lines(&restored_files), "undo reverted the user's lines");
        let is_complete = report.kept_paths.total_count == 0;
        self.check(
            !is_complete || expected_files.is_none_or(|expected| expected == restored_files),
            "undo was not exact",
        );
        let repeated_result = self.fixture.try_undo(&changes).await;
        self.check(repeated_result.as_ref() == Ok(&report), &format!("a repeat reported {repeated_result:?}"));
        self.check(self.fixture.read_files() == restored_files, "a repeat changed files");
        // Undo brings back lines that the turn destroyed, and a redo may remove them again.
        self.user_lines = &self.user_lines - &(&extract_lines(&restored_files) - &extract_lines(&files));
        self.pending_undo = Some(PendingUndo { changes: report.changes, expected_files: Some(files) });
        true
    }

    async fn run_close(&mut self) {
        if self.pick_index(2) == 0 {
            self.fixture.run("{ git add -A; git commit -qm last; git clean -qffdx; } >/dev/null 2>&1 || true");
        }
        let lines = &self.list_lines_on_disk() | &self.list_committed_lines("--reflog");
        let cleanup = self.fixture.close().await;
        self.fixture.git.erase_session(&self.fixture.session).await.unwrap();
        self.log.push(format!("close: {cleanup:?}"));
        // Older stash entries exist only in the stash's reflog, which git does not expire.
        let stashes =
            self.fixture.run_in(&self.fixture.repository, "git log -g --ignore-missing --format=%H refs/stash");
        let remaining_lines = &self.list_lines_on_disk() | &self.list_committed_lines(&stashes);
        self.assert_subset(&lines, &remaining_lines, "close lost lines");
        let refs = self.fixture.run_in(&self.fixture.repository, "git for-each-ref --format='%(refname)'");
        self.check(refs.lines().all(|name| name.starts_with("refs/heads/") || name == "refs/stash"), "unexpected ref");
    }

    fn list_lines_on_disk(&self) -> BTreeSet<String> {
        extract_lines(&read_file_tree(&self.fixture.home.join("trees")))
    }

    fn list_committed_lines(&self, extra_revisions: &str) -> BTreeSet<String> {
        let patches =
            self.fixture.run_in(&self.fixture.home, &format!("REFLOG='{extra_revisions}'; {PRINT_COMMITTED_LINES}"));
        find_lines(&patches).collect()
    }

    fn assert_repository_unchanged(&self, expected_state: &str) {
        self.check(self.fixture.list_refs_and_objects() == expected_state, "the repository gained a ref or an object");
    }

    fn assert_subset(&self, expected: &BTreeSet<String>, actual: &BTreeSet<String>, message: &str) {
        self.check(expected.is_subset(actual), &format!("{message}: {:?}", expected - actual));
    }

    fn check(&self, condition: bool, message: &str) {
        assert!(condition, "{message}\n{}", self.log.join("\n"));
    }
}

fn find_lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().filter_map(|line| Some(line[line.find("line-")?..].to_owned()))
}

fn extract_lines(files: &FileTree) -> BTreeSet<String> {
    files.values().flat_map(|(_, content)| find_lines(&String::from_utf8_lossy(content)).collect::<Vec<_>>()).collect()
}

/// Returns the number of undos that were applied.
async fn simulate(seed: u64) -> usize {
    let fixture = Fixture::new();
    fixture.run(&format!("{ADD_SUBMODULE}; echo data >> .gitignore; git commit -qam ignore"));
    let fixture = fixture.enter_worktree().await;
    fixture
        .run("mkdir data; git init -q inner; for file in .env data/x inner/x c; do echo line-user-$file > $file; done");
    let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let (user_lines, log) = (extract_lines(&fixture.read_files()), vec![format!("seed {seed}")]);
    let mut simulation = Simulation { fixture, random, line_count: 0, user_lines, pending_undo: None, log };
    let mut undo_count = 0;
    simulation.run_turn().await;
    for _ in 0..STEP_COUNT {
        let first_new_line = simulation.line_count + 1;
        match simulation.pick_index(7) {
            0 => simulation.run_user_step(),
            1..=3 => simulation.run_turn().await,
            _ => undo_count += usize::from(simulation.run_undo().await),
        }
        simulation
            .user_lines
            .extend((first_new_line..=simulation.line_count).map(|index| format!("line-user-{index}")));
    }
    simulation.run_close().await;
    undo_count
}

#[tokio::test]
async fn no_line_becomes_unreachable_and_the_repository_gains_nothing_from_snapshots() {
    let parse_range = |text: String| {
        let (start, end) = text.split_once("..").expect("GIT_PROPERTY_SEEDS has the form START..END");
        start.parse().unwrap()..end.parse().unwrap()
    };
    let mut undo_count = 0;
    for seed in std::env::var("GIT_PROPERTY_SEEDS").map_or(DEFAULT_SEEDS, parse_range) {
        undo_count += simulate(seed).await;
    }
    println!("{undo_count} undos were carried out");
    assert!(undo_count > 0);
}
