//! A repository with one commit, and a session in it or in a worktree of it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use threadbound_core::error::UserError;
use threadbound_core::id::{RunId, SessionKey};
use threadbound_core::time::Timestamp;
use threadbound_core::workspace::changes::{Changes, Snapshot, UndoReport, UndoRequest, Worktree, WorktreeCleanup};
use threadbound_git::{CreateOptions, Git, PlanOptions};

pub(crate) const SESSION_NAME: &str = "0123456789ab";
/// Creates `~/library`, and adds it as the submodule `sub`.
pub(crate) const ADD_SUBMODULE: &str = "git init -q ~/library; echo library > ~/library/code
    git -C ~/library add .; git -C ~/library commit -qm library; git submodule -q add ~/library sub; git commit -qm sub";
const GLOBAL_CONFIG: &str = "[user]\nname = Tester\nemail = tester@example.com\n[protocol.file]\nallow = always\n";

/// The mode and the content of each path. A directory's content is empty.
pub(crate) type FileTree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub(crate) struct Fixture {
    pub git: Git,
    pub session: SessionKey,
    pub home: PathBuf,
    pub repository: PathBuf,
    /// Where the session works.
    pub checkout: PathBuf,
    pub worktree: Option<Worktree>,
    pub last_snapshot: RefCell<Option<Snapshot>>,
    all_snapshots: RefCell<Vec<Snapshot>>,
    turn_count: Cell<u64>,
    _directory: TempDir,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        Self::with_init_command("init -q -b main")
    }

    pub(crate) fn with_init_command(init_command: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let home = directory.path().canonicalize().unwrap();
        let repository = home.join("shop");
        fs::create_dir(&repository).unwrap();
        fs::write(home.join(".gitconfig"), GLOBAL_CONFIG).unwrap();
        let fixture = Self {
            git: Git::new(home.join("state"), &build_environment(&home)),
            session: SESSION_NAME.into(),
            home,
            checkout: repository.clone(),
            repository,
            worktree: None,
            last_snapshot: RefCell::default(),
            all_snapshots: RefCell::default(),
            turn_count: Cell::default(),
            _directory: directory,
        };
        fixture.run(&format!(
            "git {init_command}; mkdir src; echo one > src/a; echo two > b; echo .env > .gitignore
            git add .; git commit -qm first"
        ));
        fixture
    }

    pub(crate) async fn plan_worktree(&self, name: &str) -> Worktree {
        self.git
            .plan_worktree(&self.repository, &self.home.join("trees"), name, PlanOptions::default())
            .await
            .unwrap()
            .0
    }

    pub(crate) async fn enter_worktree(mut self) -> Self {
        let worktree = self.plan_worktree(SESSION_NAME).await;
        self.git
            .create_worktree(&self.session, &worktree, CreateOptions { is_sandboxed: true, ..CreateOptions::default() })
            .await
            .unwrap();
        (self.checkout, self.worktree) = (worktree.path.clone().into(), Some(worktree));
        self
    }

    pub(crate) async fn close(&self) -> WorktreeCleanup {
        self.git.archive_snapshots(&self.session, &self.checkout, Vec::new()).await.unwrap();
        self.git.clean_up_worktree(&self.session, self.worktree.as_ref().unwrap()).await.unwrap()
    }

    #[track_caller]
    pub(crate) fn run(&self, script: &str) -> String {
        self.run_in(&self.checkout, script)
    }

    #[track_caller]
    pub(crate) fn run_in(&self, directory: impl AsRef<Path>, script: &str) -> String {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", script]).env_clear().envs(build_environment(&self.home)).current_dir(directory);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// What the gateway does before it sends a prompt.
    pub(crate) async fn list_turn_start(&self) -> Timestamp {
        let time = self.read_clock();
        self.git.list_turn_start(&self.session, &self.checkout, time).await;
        time
    }

    pub(crate) async fn snapshot_start(&self, time: Timestamp) -> Snapshot {
        let (previous, retained) = (self.last_snapshot.borrow().clone(), self.all_snapshots.borrow().clone());
        let snapshot = self.git.snapshot_turn_start(&self.session, &self.checkout, time, previous, retained);
        let snapshot = snapshot.await.unwrap().unwrap();
        self.all_snapshots.borrow_mut().push(snapshot.clone());
        snapshot
    }

    pub(crate) async fn start_turn(&self) -> Snapshot {
        self.snapshot_start(self.list_turn_start().await).await
    }

    pub(crate) async fn snapshot_end(&self, before: &Snapshot, time: Timestamp) -> Option<Changes> {
        self.turn_count.set(self.turn_count.get() + 1);
        let run = RunId::new(&self.session, self.turn_count.get());
        let result = self.git.snapshot_turn_end(&self.session, &self.checkout, &run, before, Some(time)).await;
        let (after, changes) = result.unwrap();
        self.record_last_snapshot(after);
        changes
    }

    pub(crate) async fn end_turn(&self, before: &Snapshot) -> Option<Changes> {
        self.snapshot_end(before, self.read_clock()).await
    }

    /// The agent runs `script` after the first snapshot.
    pub(crate) async fn run_turn(&self, script: &str) -> Changes {
        let before = self.start_turn().await;
        self.run(script);
        self.end_turn(&before).await.expect("the turn changed a file")
    }

    /// The agent runs `script` before the first snapshot is taken.
    pub(crate) async fn run_fast_turn(&self, script: &str) -> Changes {
        let time = self.list_turn_start().await;
        self.run(script);
        self.end_turn(&self.snapshot_start(time).await).await.expect("the turn changed a file")
    }

    pub(crate) async fn get_patch(&self, changes: &Changes) -> String {
        self.git.get_diff(&self.session, &self.checkout, &changes.before, &changes.after).await.unwrap().unwrap().patch
    }

    pub(crate) fn build_undo_request(&self, changes: &Changes) -> UndoRequest {
        let base_commit = self.worktree.as_ref().map_or("HEAD".into(), |worktree| worktree.base.clone());
        UndoRequest { changes: changes.clone(), base_commit, turn_started_at: None, is_redo: false }
    }

    pub(crate) async fn try_undo(&self, changes: &Changes) -> Result<UndoReport, UserError> {
        let report = self.git.undo(&self.session, &self.checkout, self.build_undo_request(changes)).await?;
        self.all_snapshots.borrow_mut().push(report.changes.before.clone());
        self.record_last_snapshot(report.changes.after.clone());
        Ok(report)
    }

    pub(crate) async fn undo(&self, changes: &Changes) -> UndoReport {
        self.try_undo(changes).await.unwrap()
    }

    pub(crate) async fn assert_undo_rejected(&self, changes: &Changes, expected_cause: &str) {
        let files = self.read_files();
        let error = self.try_undo(changes).await.unwrap_err();
        assert!(error.cause.contains(expected_cause), "{error}");
        assert_eq!(self.read_files(), files);
    }

    fn record_last_snapshot(&self, snapshot: Snapshot) {
        self.all_snapshots.borrow_mut().push(snapshot.clone());
        self.last_snapshot.replace(Some(snapshot));
    }

    /// A time after every change so far, by the file system's own clock. Later changes are in a later millisecond.
    pub(crate) fn read_clock(&self) -> Timestamp {
        let touch_file = || {
            fs::write(self.home.join("clock"), "tick").unwrap();
            let metadata = fs::metadata(self.home.join("clock")).unwrap();
            metadata.ctime() * 1000 + metadata.ctime_nsec() / 1_000_000
        };
        let wait_for_tick = |after| std::iter::repeat_with(touch_file).find(|&time| time > after).unwrap();
        let time = wait_for_tick(touch_file());
        wait_for_tick(time);
        Timestamp::from_millis(time)
    }

    pub(crate) fn read_files(&self) -> FileTree {
        read_file_tree(&self.checkout)
    }

    /// The name of every ref and every object in the user's repository.
    pub(crate) fn list_refs_and_objects(&self) -> String {
        self.run_in(&self.repository, "git for-each-ref; git cat-file --batch-all-objects --batch-check")
    }

    pub(crate) fn get_session_directory(&self) -> PathBuf {
        self.home.join("state").join(SESSION_NAME)
    }
}

/// Skips every `.git`.
pub(crate) fn read_file_tree(root: &Path) -> FileTree {
    let (mut files, mut directories) = (FileTree::new(), vec![root.to_owned()]);
    while let Some(directory) = directories.pop() {
        let paths = fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| !path.ends_with(".git")) {
            let metadata = path.symlink_metadata().unwrap();
            let content = match metadata.file_type() {
                kind if kind.is_symlink() => fs::read_link(&path).unwrap().into_os_string().into_encoded_bytes(),
                kind if kind.is_file() => fs::read(&path).unwrap(),
                _ => Vec::new(),
            };
            files.insert(path.strip_prefix(root).unwrap().to_owned(), (metadata.permissions().mode(), content));
            directories.extend(metadata.is_dir().then_some(path));
        }
    }
    files
}

fn build_environment(home: &Path) -> BTreeMap<String, String> {
    let variables = [
        ("PATH", format!("{}/bin:{}", home.display(), std::env::var("PATH").unwrap())),
        ("HOME", home.display().to_string()),
        ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ("DISCORD_TOKEN", "a secret".into()),
        ("HTTPS_PROXY", "http://proxy.invalid".into()),
    ];
    variables.into_iter().map(|(name, value)| (name.into(), value)).collect()
}
