//! Distinguishes a harness's own processes, including detached ones, from all others.

use std::path::{Path, PathBuf};

use rustix::process::Signal;

use super::processes::{self, Process};
use crate::wait::{poll_until, wait_until};

pub(super) struct ProcessFilter {
    pub(super) directory: PathBuf,
    /// The binary under test and the scripted agent.
    pub(super) programs: [PathBuf; 2],
}

impl ProcessFilter {
    /// A process matches if its HOME is in `directory`, if it is one of `programs` running in `directory`, or if its
    /// parent matches.
    pub(super) fn list_processes(&self) -> Vec<Process> {
        let (mut owned, mut others): (Vec<_>, Vec<_>) =
            processes::list_all().into_iter().partition(|process| self.matches(process));
        while let Some(child) = others.iter().position(|other| owned.iter().any(|parent| parent.pid == other.parent)) {
            owned.push(others.swap_remove(child));
        }
        owned
    }

    fn matches(&self, process: &Process) -> bool {
        let is_inside = |path: &str| Path::new(path).starts_with(&self.directory);
        let has_own_home = process.env.iter().any(|variable| variable.strip_prefix("HOME=").is_some_and(is_inside));
        let name = process.args.first().and_then(|program| Path::new(program).file_name());
        let is_own_program =
            is_keeper_or_fork_server(process) || self.programs.iter().any(|program| program.file_name() == name);
        has_own_home || is_own_program && process.args.iter().chain([&process.cwd]).any(|path| is_inside(path))
    }

    /// Sends SIGSTOP to all first, so that none reacts to another's exit.
    pub(super) fn kill_all(&self) {
        poll_until(|| {
            let owned = self.list_processes();
            for signal in [Signal::STOP, Signal::KILL] {
                owned.iter().for_each(|process| process.signal(signal));
            }
            owned.is_empty()
        });
    }
}

pub(super) fn is_keeper_or_fork_server(process: &Process) -> bool {
    process.args.get(1).is_some_and(|first| first == "keeper")
}

/// Sends SIGKILL to `targets`, and waits until they have exited.
#[track_caller]
pub(super) fn kill_and_wait(targets: &[Process]) {
    assert!(!targets.is_empty(), "there is nothing to kill");
    targets.iter().for_each(|target| target.signal(Signal::KILL));
    let is_target = |process: &Process| targets.iter().any(|target| target.pid == process.pid);
    wait_until("the killed processes are gone", || !processes::list_all().iter().any(is_target));
}
