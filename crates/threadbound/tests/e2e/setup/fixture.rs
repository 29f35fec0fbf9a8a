//! A fresh installation of threadbound, with a bot on a simulated platform.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use threadbound_testkit::agent::AgentControl;
use threadbound_testkit::platform::{MessageDraft, Platform, TestUser};
use threadbound_testkit::wait::wait_until;

use crate::fixtures::home::{ProcessOutput, RunningProcess, TestHome};

pub(crate) const CONFIG_PATH: &str = ".config/threadbound/config.toml";

pub(crate) struct SetupFixture<P> {
    pub home: TestHome,
    pub platform: P,
}

impl<P: Platform> SetupFixture<P> {
    pub(crate) fn new(platform: P) -> Self {
        Self { home: TestHome::new(), platform }
    }

    /// Installs the scripted agent on PATH as `command`, which is a preset's command name.
    pub(crate) fn install_agent(&self, command: &str) -> AgentControl {
        let agent = AgentControl::new(self.home.path(command));
        let program = Path::new(env!("CARGO_BIN_EXE_threadbound")).with_file_name("examples").join("scripted-agent");
        install_script(&self.home, command, &format!("exec '{}' '{}'", program.display(), agent.directory().display()));
        agent
    }

    /// Returns the value of the account config key `name` for this platform.
    pub(crate) fn get_account_setting(&self, name: &str) -> String {
        self.platform.get_account_config().pointer(&format!("/{name}")).unwrap().as_str().unwrap().to_owned()
    }

    pub(crate) fn build_init_command(&self, flags: &str) -> Command {
        build_isolated_command(&self.home, &format!("init --api-base {} {flags}", self.get_account_setting("apiBase")))
    }

    pub(crate) fn spawn_init_on_terminal(&self, flags: &str) -> RunningProcess {
        RunningProcess::spawn_with_pty(self.build_init_command(flags))
    }

    pub(crate) fn run_init_with_input(&self, input: &str, flags: &str) -> ProcessOutput {
        let mut init = RunningProcess::spawn(self.build_init_command(flags));
        init.send_input(input);
        init.close_stdin_and_wait()
    }

    pub(crate) fn send_direct_message(&self, sender: TestUser, text: &str) {
        self.platform.send(sender, &self.platform.open_direct_chat(sender), &MessageDraft::text(text));
    }

    pub(crate) fn start_gateway(&self) -> RunningProcess {
        wait_until("`init` has gone offline", || self.platform.is_bot_online() != Some(true));
        let gateway = RunningProcess::spawn(build_isolated_command(&self.home, "serve"));
        gateway.stderr.wait_for_text(" connected ");
        gateway
    }

    /// Mentions the bot in the channel. Returns the bot's text in the new thread once it contains `expected`.
    pub(crate) fn mention_and_expect(&self, text: &str, expected: &str) -> String {
        let draft = MessageDraft { mentions_bot: true, ..MessageDraft::text(text) };
        let message = self.platform.send(TestUser::Owner, &self.platform.get_test_channel(), &draft);
        self.wait_for_bot_text(&wait_until("a thread opens", || self.platform.find_thread_for(&message)), expected)
    }

    pub(crate) fn wait_for_bot_text(&self, conversation: &str, expected: &str) -> String {
        let read_bot_text = || {
            self.platform
                .read_bot_messages(conversation)
                .into_iter()
                .map(|message| message.text)
                .collect::<Vec<_>>()
                .join("\n")
        };
        wait_until(&format!("the bot says {expected:?}"), || {
            Some(read_bot_text()).filter(|text| text.contains(expected))
        })
    }

    pub(crate) fn read_config(&self) -> String {
        fs::read_to_string(self.home.path(CONFIG_PATH)).unwrap()
    }

    /// Lists every file and directory under the home directory, which is also `TMPDIR`.
    pub(crate) fn list_home_paths(&self) -> Vec<PathBuf> {
        fn list_recursively(directory: &Path) -> Vec<PathBuf> {
            let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
            paths.flat_map(|path| [list_recursively(&path), vec![path]].concat()).collect()
        }
        let mut paths = list_recursively(&self.home.path(""));
        paths.sort();
        paths
    }
}

pub(crate) fn install_script(home: &TestHome, command: &str, script: &str) {
    let name = format!("bin/{command}");
    home.write_file(&name, &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(home.path(&name), Permissions::from_mode(0o755)).unwrap();
}

/// PATH contains only the test's `bin` directory, so no real agent or service manager can be found.
pub(crate) fn build_isolated_command(home: &TestHome, args: &str) -> Command {
    let mut command = home.build_command(args);
    command.env("PATH", home.path("bin")).env("TMPDIR", home.path(""));
    command
}

/// Waits until the terminal shows the pairing code with the zero-based `index`, and returns it.
pub(crate) fn wait_for_pairing_code(init: &RunningProcess, index: usize) -> String {
    wait_until("a code is shown", || {
        let text = init.stdout.text();
        let lines = text.lines().filter(|line| line.contains("this code"));
        lines
            .filter_map(|line| Some(line.rsplit_once(": ")?.1.trim().to_owned()))
            .nth(index)
            .filter(|candidate| candidate.len() == 8)
    })
}
