//! Runs the documentation's shell blocks in bash. `claude` is the scripted agent, and placeholder ids and paths are
//! replaced.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use threadbound_testkit::discord::{GENERAL, OWNER, TOKEN};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::{BINARY, Page, repository_root};

struct ExampleRunner(DiscordHarness);

impl ExampleRunner {
    fn new() -> Self {
        let harness = DiscordHarness::new(BINARY);
        let agent = Path::new(BINARY).with_file_name("examples").join("scripted-agent");
        harness
            .configure("acp.agents.claude.command", agent)
            .configure("acp.agents.claude.args", [harness.agent.directory()]);
        harness.configure("acp.controlPlane.storePath", None::<()>);
        fs::create_dir_all(harness.home().join(".config/threadbound")).unwrap();
        symlink(harness.config_file(), harness.home().join(".config/threadbound/config.toml")).unwrap();
        Self(harness)
    }

    fn with_gateway() -> Self {
        let runner = Self::new();
        runner.0.start_gateway();
        runner
    }

    /// Spawns bash on the first shell block of `page` that contains `needle`, after applying `replacements`.
    fn spawn_block(&self, page: &str, needle: &str, replacements: &[(&str, &str)]) -> Child {
        let page = Page::load(repository_root().join(page));
        let block =
            page.code_blocks("sh").into_iter().find(|block| block.contains(needle)).expect("the page has the block");
        let script = replacements
            .iter()
            .fold(block.to_owned(), |script, (placeholder, replacement)| script.replace(placeholder, replacement));
        let output = File::create(self.0.directory().join("output")).unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-eo", "pipefail", "-c", &script]).env_clear().env("HOME", self.0.home());
        bash.env("PATH", format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display()));
        bash.current_dir(self.0.workspace()).stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        bash.spawn().unwrap()
    }

    fn read_output(&self) -> String {
        fs::read_to_string(self.0.directory().join("output")).unwrap()
    }

    #[track_caller]
    fn run_block(&self, page: &str, needle: &str, replacements: &[(&str, &str)]) -> String {
        let mut bash = self.spawn_block(page, needle, replacements);
        assert!(wait_until("the block ends", || bash.try_wait().unwrap()).success(), "{}", self.read_output());
        self.read_output()
    }

    /// Runs a block whose last command does not exit, until its output contains `expected`.
    #[track_caller]
    fn run_block_until(&self, page: &str, needle: &str, replacements: &[(&str, &str)], expected: &str) {
        let mut bash = self.spawn_block(page, needle, replacements);
        wait_until(expected, || self.read_output().contains(expected) || bash.try_wait().unwrap().is_some());
        assert!(self.read_output().contains(expected), "{}", self.read_output());
        self.0.kill_all_processes();
        bash.wait().unwrap();
    }
}

#[test]
fn cli_examples_run() {
    let runner = ExampleRunner::new();
    assert!(runner.run_block("docs/cli.md", "explain main.rs", &[]).contains("You said: explain main.rs"));
    runner.0.start_gateway();
    let output = runner.run_block("docs/cli.md", "--label api", &[]);
    assert!(output.matches("You said: fix the flaky test").count() == 2 && output.contains("is closed"), "{output}");
}

#[test]
fn api_examples_run() {
    let runner = ExampleRunner::new();
    runner.0.configure("gateway.listen", "127.0.0.1:7400").start_gateway();
    let output = runner.run_block("docs/api.md", "--to", &[("123456789", &GENERAL.to_string())]);
    assert!(output.contains("You said: fix the failing build"), "{output}");
    runner.run_block_until("docs/api.md", "token create", &[], "run_ended");
}

#[test]
fn console_example_runs() {
    assert!(
        ExampleRunner::with_gateway().run_block("docs/console.md", "console", &[]).starts_with("http://127.0.0.1:")
    );
}

#[test]
fn health_backup_and_restore_examples_run() {
    let runner = ExampleRunner::with_gateway();
    assert!(runner.run_block("docs/operations.md", "healthz", &[]).contains("discord"));
    let replacements = [("/backups/", "./"), ("2027-01-04", "today"), ("$(date +%F)", "today")];
    runner.run_block("docs/operations.md", "threadbound backup", &replacements);
    runner.run_block_until("docs/operations.md", "threadbound restore", &replacements, "The gateway is ready");
}

#[test]
fn non_interactive_init_example_runs() {
    let runner = ExampleRunner::new();
    let home = runner.0.home();
    fs::remove_dir_all(home.join(".config")).unwrap();
    ["secrets", "code/my-project"].iter().for_each(|directory| fs::create_dir_all(home.join(directory)).unwrap());
    fs::write(home.join("secrets/discord"), TOKEN).unwrap();
    let (init, owner) = (format!("init --force --api-base {}", runner.0.discord.api_base()), OWNER.to_string());
    let replacements =
        [("init", &*init), ("123456789012345678", &owner), ("pass show discord-bot", "cat ~/secrets/discord")];
    runner.run_block("docs/setup.md", "--token-file", &replacements);
    assert!(fs::read_to_string(home.join(".config/threadbound/config.toml")).unwrap().contains(TOKEN));
}

#[test]
fn completions_example_runs() {
    let runner = ExampleRunner::new();
    runner.run_block("docs/setup.md", "completions bash", &[]);
    assert!(fs::read_to_string(runner.0.home().join(".zfunc/_threadbound")).unwrap().starts_with("#compdef"));
}

#[test]
fn openclaw_import_and_export_examples_run() {
    let runner = ExampleRunner::new();
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/openclaw/state-json");
    symlink(sample, runner.0.home().join(".openclaw")).unwrap();
    assert!(runner.run_block("docs/openclaw.md", "--dry-run", &[]).contains("allowFrom"));
    runner.run_block("docs/openclaw.md", "--dry-run", &[("--dry-run", "")]);
    assert!(runner.run_block("docs/openclaw.md", "export openclaw", &[]).contains("agent:codex"));
    assert!(runner.0.workspace().join("DIR/agents").exists());
}

#[test]
fn uninstalling_erases_nothing_while_a_worktree_is_left() {
    let runner = ExampleRunner::with_gateway();
    let worktree = runner.0.home().join(".local/state/threadbound/threadbound.sqlite.worktrees/shop-1");
    fs::create_dir_all(&worktree).unwrap();
    let output = runner.run_block("docs/install.md", "service uninstall", &[]);
    runner.0.wait_for_shutdown();
    assert!(worktree.exists() && output.contains(worktree.to_str().unwrap()), "{output}");
}

#[test]
fn uninstalling_leaves_nothing() {
    let runner = ExampleRunner::with_gateway();
    runner.0.send_and_expect(runner.0.spawn_thread(""), "hello", "You said");
    runner.run_block("docs/install.md", "service uninstall", &[]);
    runner.0.wait_for_shutdown();
    assert!(runner.0.processes().is_empty() && !runner.0.home().join(".local/state/threadbound").exists());
}
