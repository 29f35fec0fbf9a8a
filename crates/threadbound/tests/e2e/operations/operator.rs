//! Runs the operator's CLI commands and checks their output.

use std::fs;
use std::path::{Path, PathBuf};

use threadbound_gateway::core::view::{Diagnostic, Severity};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, assert_contains_all};

#[derive(Debug)]
pub(crate) struct DoctorReport(pub(crate) Vec<Diagnostic>);

impl DoctorReport {
    /// Asserts that exactly one diagnostic has `level` and `subject`, and that its text or fix contains each of
    /// `expected_substrings`.
    #[track_caller]
    pub(crate) fn assert_diagnostic(&self, level: Severity, subject: &str, expected_substrings: &[&str]) -> &Self {
        let matches: Vec<_> =
            self.0.iter().filter(|diagnostic| diagnostic.severity == level && diagnostic.subject == subject).collect();
        assert_eq!(matches.len(), 1, "{self:#?}");
        assert_contains_all(
            &format!("{} {}", matches[0].text, matches[0].fix.as_deref().unwrap_or_default()),
            expected_substrings,
        );
        self
    }

    #[track_caller]
    pub(crate) fn assert_no_errors(&self) -> &Self {
        assert!(self.0.iter().all(|diagnostic| diagnostic.severity != Severity::Error), "{self:#?}");
        self
    }

    pub(crate) fn has_subject(&self, subject: &str) -> bool {
        self.0.iter().any(|diagnostic| diagnostic.subject == subject)
    }
}

pub(crate) trait OperatorExt {
    /// Also asserts that the exit status matches the diagnostics, and that each problem has a fix.
    fn run_doctor(&self, flags: &[&str]) -> DoctorReport;
    fn create_backup(&self) -> String;
    fn assert_cli_succeeds(&self, args: &[&str]) -> String;
    fn assert_cli_fails(&self, args: &[&str], expected_substrings: &[&str]);
    /// Checkpoints the WAL into the main file and returns that file's bytes.
    fn checkpoint_and_read_store(&self) -> Vec<u8>;
}

impl OperatorExt for DiscordHarness {
    #[track_caller]
    fn run_doctor(&self, flags: &[&str]) -> DoctorReport {
        let output = self.run_cli(&[&["doctor", "--json"], flags].concat());
        let diagnostics: Vec<Diagnostic> =
            serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        assert_eq!(
            output.status.code(),
            Some(diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error).into()),
            "{output:?}"
        );
        assert!(
            diagnostics.iter().all(|diagnostic| (diagnostic.severity == Severity::Ok) == diagnostic.fix.is_none()),
            "{diagnostics:#?}"
        );
        DoctorReport(diagnostics)
    }

    #[track_caller]
    fn create_backup(&self) -> String {
        let file = self.home().join("backup.sqlite").display().to_string();
        self.assert_cli_succeeds(&["backup", &file]);
        file
    }

    #[track_caller]
    fn assert_cli_succeeds(&self, args: &[&str]) -> String {
        let output = self.run_cli(args);
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }

    #[track_caller]
    fn assert_cli_fails(&self, args: &[&str], expected_substrings: &[&str]) {
        let output = self.run_cli(args);
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert_contains_all(&output.stderr, expected_substrings);
    }

    fn checkpoint_and_read_store(&self) -> Vec<u8> {
        self.open_store().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        fs::read(self.store_file()).unwrap()
    }
}

pub(crate) fn list_directory(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// Overwrites all but the first page, so that the database still opens.
pub(crate) fn corrupt_database(file: impl AsRef<Path>) {
    use std::os::unix::fs::FileExt;

    let file = fs::File::options().write(true).open(file).unwrap();
    let length = usize::try_from(file.metadata().unwrap().len()).unwrap();
    file.write_all_at(&vec![b'?'; length - 4096], 4096).unwrap();
}
