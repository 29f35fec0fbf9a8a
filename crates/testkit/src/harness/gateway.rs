//! Starts and stops the binary, runs its CLI commands, and lists the processes that it spawned.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::process::{Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::environment::Harness;
use super::process_filter::{is_keeper_or_fork_server, kill_and_wait};
use super::processes::Process;
use crate::agent::GRANDCHILD_ARGUMENT;
use crate::platform::Platform;
use crate::wait::wait_until;

/// A finished CLI command.
#[derive(Clone, Debug)]
pub struct CommandOutput {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl<P: Platform> Harness<P> {
    /// Starts the gateway, and waits until the platform sees it online, or else until its log says so.
    #[track_caller]
    pub fn start_gateway(&self) {
        let count_connections = || self.read_log().matches(" connected ").count();
        let before = count_connections();
        self.spawn_gateway();
        wait_until("the gateway is online", || {
            let exit = self.exit_status();
            assert!(exit.is_none(), "the gateway ended before it came online: {exit:?}");
            self.platform.is_bot_online().unwrap_or_else(|| count_connections() > before)
        });
    }

    /// Starts the gateway without waiting for it.
    #[track_caller]
    pub fn spawn_gateway(&self) {
        assert!(self.lock_gateway().is_none(), "a gateway is already running");
        let log =
            || File::options().create(true).append(true).open(self.log_file()).expect("the directory is writable");
        let gateway = self.build_command(&["serve"]).stdin(Stdio::null()).stdout(log()).stderr(log()).spawn();
        *self.lock_gateway() = Some(gateway.expect("the binary starts"));
    }

    #[track_caller]
    pub fn pid(&self) -> Pid {
        Pid::from_child(self.lock_gateway().as_ref().expect("a gateway is running"))
    }

    #[track_caller]
    pub fn signal_gateway(&self, signal: Signal) {
        kill_process(self.pid(), signal).expect("the gateway has not ended");
    }

    /// Waits until the gateway has exited and the platform sees the bot offline.
    #[track_caller]
    pub fn wait_for_shutdown(&self) -> ExitStatus {
        let status = self.wait_for_process_exit();
        self.wait_until("the bot is offline", || self.platform.is_bot_online() != Some(true));
        status
    }

    #[track_caller]
    pub(super) fn wait_for_process_exit(&self) -> ExitStatus {
        let status = wait_until("the gateway ends", || self.exit_status());
        *self.lock_gateway() = None;
        status
    }

    /// SIGKILL.
    #[track_caller]
    pub fn kill_gateway(&self) {
        self.signal_gateway(Signal::KILL);
        self.wait_for_shutdown();
    }

    /// SIGTERM.
    #[track_caller]
    pub fn terminate_gateway(&self) -> ExitStatus {
        self.signal_gateway(Signal::TERM);
        self.wait_for_shutdown()
    }

    #[track_caller]
    pub fn kill_and_restart(&self) {
        self.kill_gateway();
        self.start_gateway();
    }

    #[track_caller]
    fn exit_status(&self) -> Option<ExitStatus> {
        self.lock_gateway().as_mut().expect("a gateway was started").try_wait().expect("a child can be waited for")
    }

    /// Builds a command for the binary in this harness's environment, with `--config` after the first of `args`, which
    /// is the subcommand.
    pub fn build_command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        if let Some(prelude) = &self.shell_prelude {
            command = Command::new("/bin/sh");
            command.args(["-c", &format!(r#"{prelude}; exec "$0" "$@""#)]).arg(&self.binary);
        }
        command.env_clear().envs(&self.env).current_dir(self.workspace());
        command.args(args.first()).arg("--config").arg(self.config_file()).args(args.iter().skip(1));
        command
    }

    #[track_caller]
    pub fn run_cli(&self, args: &[&str]) -> CommandOutput {
        self.run_cli_with_input(args, "")
    }

    #[track_caller]
    pub fn run_cli_with_input(&self, args: &[&str], input: &str) -> CommandOutput {
        // Files, not pipes: a detached process that inherited a pipe would keep it open.
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().expect("a temporary file can be made"));
        stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).expect("the file is writable");
        let copy = |file: &File| file.try_clone().expect("a descriptor can be copied");
        let child = self.build_command(args).stdin(stdin).stdout(copy(&stdout)).stderr(copy(&stderr)).spawn();
        let mut child = child.expect("the binary starts");
        let status = wait_until(&format!("{args:?} ends"), || child.try_wait().expect("a child can be waited for"));
        let [stdout, stderr] = [stdout, stderr].map(|mut file| {
            let mut text = String::new();
            file.rewind().and_then(|()| file.read_to_string(&mut text)).expect("the output is UTF-8");
            text
        });
        CommandOutput { status, stdout, stderr }
    }

    /// Every live process of this harness, including the gateway, except those of bubblewrap that still have a child.
    pub fn processes(&self) -> Vec<Process> {
        let processes = self.process_filter.list_processes();
        let is_wrapper =
            |process: &Process| is_bubblewrap(process) && processes.iter().any(|child| child.parent == process.pid);
        processes.iter().filter(|process| !is_wrapper(process)).cloned().collect()
    }

    pub fn keepers(&self) -> Vec<Process> {
        self.processes()
            .into_iter()
            .filter(|process| is_keeper_or_fork_server(process) && process.is_session_leader)
            .collect()
    }

    /// The processes that fork the keepers.
    pub fn fork_servers(&self) -> Vec<Process> {
        let gateway = self.pid().as_raw_pid();
        self.processes()
            .into_iter()
            .filter(|process| is_keeper_or_fork_server(process) && process.parent == gateway)
            .collect()
    }

    /// The keepers' children, or those of bubblewrap under them, excluding the scripted agent's orphans.
    pub fn agents(&self) -> Vec<Process> {
        let processes = self.process_filter.list_processes();
        let mut parents: Vec<i32> = self.keepers().iter().map(|keeper| keeper.pid).collect();
        let mut agents = Vec::new();
        while let Some(parent) = parents.pop() {
            for child in processes.iter().filter(|process| process.parent == parent && !is_grandchild(process)) {
                if is_bubblewrap(child) { parents.push(child.pid) } else { agents.push(child.clone()) }
            }
        }
        agents
    }

    /// The processes spawned by the script's `grandchildren` step.
    pub fn grandchildren(&self) -> Vec<Process> {
        self.processes().into_iter().filter(is_grandchild).collect()
    }

    #[track_caller]
    pub fn kill_keepers(&self) {
        kill_and_wait(&self.keepers());
    }

    #[track_caller]
    pub fn kill_agents(&self) {
        kill_and_wait(&self.agents());
    }
}

fn is_bubblewrap(process: &Process) -> bool {
    process.args.first().is_some_and(|program| program.ends_with("/bwrap"))
}

fn is_grandchild(process: &Process) -> bool {
    process.args.get(2).is_some_and(|role| role == GRANDCHILD_ARGUMENT)
}
