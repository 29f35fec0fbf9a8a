//! A gateway whose `scripted` agent is confined, and whose `free` agent is the same program without a sandbox.

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use serde_json::json;
use threadbound_testkit::discord::{Id, TOKEN};
use threadbound_testkit::harness::{DiscordHarness, MECHANISM_VARIABLE};

use crate::fixtures::harness::BINARY;

pub(crate) struct SandboxFixture {
    harness: DiscordHarness,
    pub(crate) mechanism: &'static str,
    script_count: AtomicUsize,
}

impl Deref for SandboxFixture {
    type Target = DiscordHarness;

    fn deref(&self) -> &DiscordHarness {
        &self.harness
    }
}

impl DerefMut for SandboxFixture {
    fn deref_mut(&mut self) -> &mut DiscordHarness {
        &mut self.harness
    }
}

/// Another user runs a copy, since it may not enter the checkout.
pub(crate) fn get_binary() -> PathBuf {
    env::var_os("REAL_SANDBOX_BINARY").map_or(BINARY.into(), PathBuf::from)
}

pub(crate) fn get_agent_program() -> PathBuf {
    get_binary().with_file_name("examples").join("scripted-agent")
}

pub(crate) fn write_file(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
}

impl SandboxFixture {
    pub(crate) fn new(mechanism: &'static str) -> Self {
        Self::with_binary(mechanism, &get_binary())
    }

    pub(crate) fn with_binary(mechanism: &'static str, binary: &Path) -> Self {
        let mut harness = DiscordHarness::new(binary);
        harness.set_env(MECHANISM_VARIABLE, mechanism);
        let args = [harness.agent.directory()];
        harness.configure(
            "acp.agents.free",
            json!({ "command": get_agent_program(), "args": args, "sandbox": { "enabled": false } }),
        );
        let token_file = harness.home().join("secrets/token");
        write_file(&token_file, TOKEN);
        harness.configure("channels.discord.token", ()).configure("channels.discord.tokenFile", token_file);
        Self { harness, mechanism, script_count: AtomicUsize::new(0) }
    }

    pub(crate) fn state_directory(&self) -> PathBuf {
        self.store_file().with_added_extension("run")
    }

    /// Runs `script` in the agent's shell, and returns its stdout and stderr.
    #[track_caller]
    pub(crate) fn run_script(&self, thread: Id, script: &str) -> String {
        let number = self.script_count.fetch_add(1, Ordering::Relaxed);
        let file = self.agent.directory().join(format!("script-{number}"));
        write_file(&file, &format!("exec > \"$0.out\" 2>&1\n{script}"));
        let marker = format!("finished-{number}.");
        self.send_and_expect(thread, &format!("do: shell sh {}; say {marker}", file.display()), &marker);
        fs::read_to_string(file.with_extension("out")).unwrap().trim().to_owned()
    }

    #[track_caller]
    pub(crate) fn assert_script_succeeds(&self, thread: Id, script: &str) {
        let output = self.run_script(thread, &format!("set -e\n{script}\necho succeeded"));
        assert!(output.ends_with("succeeded"), "{output}");
    }

    /// Returns the lines of `commands` that succeed.
    #[track_caller]
    pub(crate) fn list_successful(&self, thread: Id, commands: &[String]) -> Vec<String> {
        let lines = commands
            .iter()
            .enumerate()
            .map(|(index, command)| format!("({command}) >/dev/null 2>&1 && echo {index}\n"));
        let output = self.run_script(thread, &lines.collect::<String>());
        output.lines().map(|index| commands[index.parse::<usize>().unwrap()].clone()).collect()
    }

    #[track_caller]
    pub(crate) fn assert_all_fail(&self, thread: Id, commands: &[String]) {
        assert_eq!(self.list_successful(thread, commands), [""; 0]);
    }
}

/// Makes one command per path by replacing `{}` in `template`.
pub(crate) fn for_each_path(template: &str, paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| template.replace("{}", &format!("'{}'", path.display()))).collect()
}
