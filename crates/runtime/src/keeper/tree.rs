//! Finds and kills the processes of an incarnation, even if they were reparented, and never an unrelated process with a
//! reused pid.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde::{Deserialize, Serialize};

use super::keeper_dir::{ENV_MARKER, KeeperDir, LaunchSpec, Record};
use super::rlimit_marker;
use crate::os::{self, Process};
use crate::sandbox;

/// How often SIGKILL is repeated, and for how long: a process stuck in the kernel, or under `sudo`, may never die.
pub(super) const KILL_INTERVAL: Duration = Duration::from_millis(5);
pub(super) const KILL_TIMEOUT: Duration = Duration::from_secs(10);
/// A chain of ancestors longer than this counts as an agent's.
const MAX_ANCESTRY_DEPTH: usize = 4096;
const BUBBLEWRAP_PROCESS_COUNT: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ProcessIdentity {
    pid: u32,
    started: u64,
}

impl From<&Process> for ProcessIdentity {
    fn from(process: &Process) -> Self {
        Self { pid: process.pid, started: process.started }
    }
}

/// The processes that identify a tree. A keeper writes this before it starts its agent, so without it no agent ever
/// ran.
#[derive(Serialize, Deserialize)]
pub(super) struct TreeIdentity {
    #[serde(rename = "boot")]
    boot_id: String,
    /// The keeper is a session leader.
    keeper: ProcessIdentity,
    session_stamp: Option<String>,
    pub agent: Option<ProcessIdentity>,
    /// `agent` is bubblewrap, whose child is the init process of the real agent's PID namespace.
    #[serde(default)]
    pub has_pid_namespace: bool,
}

impl Record for TreeIdentity {
    const FILE_NAME: &str = "tree.json";
}

impl TreeIdentity {
    pub(super) fn from_current_process() -> io::Result<Self> {
        let current_process =
            os::read_process(std::process::id()).ok_or_else(|| io::Error::other("cannot read the process table"))?;
        Ok(Self {
            boot_id: os::read_boot_id(),
            keeper: (&current_process).into(),
            session_stamp: os::read_session_stamp(current_process.pid),
            agent: None,
            has_pid_namespace: false,
        })
    }

    pub(super) fn is_from_this_boot(&self) -> bool {
        self.boot_id == os::read_boot_id()
    }

    /// The keeper's pid, if it is running.
    pub(super) fn find_keeper(&self) -> Option<u32> {
        let process = os::read_process(self.keeper.pid)?;
        (process.running && ProcessIdentity::from(&process) == self.keeper).then_some(process.pid)
    }

    /// Finds the agent in `members`, which are sorted by age. Removes bubblewrap's own processes from them, so that the
    /// orphans that its init process has adopted have no parent there.
    pub(super) fn find_agent(&self, members: &mut Vec<Process>) -> Option<Process> {
        let mut agent = *members.iter().find(|process| Some(ProcessIdentity::from(*process)) == self.agent)?;
        let wrapper_count = if self.has_pid_namespace { BUBBLEWRAP_PROCESS_COUNT } else { 0 };
        for _ in 0..wrapper_count {
            members.retain(|process| process.pid != agent.pid);
            agent = *members.iter().find(|process| process.parent == agent.pid)?;
        }
        Some(agent)
    }

    fn includes_process(&self, process: &Process) -> bool {
        let identity = ProcessIdentity::from(process);
        identity == self.keeper || Some(identity) == self.agent || self.shares_session_with(process)
    }

    fn shares_session_with(&self, process: &Process) -> bool {
        process.session == self.keeper.pid
            && os::read_process(self.keeper.pid).is_none_or(|leader| leader.started == self.keeper.started)
            && os::read_session_stamp(process.pid) == self.session_stamp
    }
}

/// Returns `true` if `pid` belongs to the tree of any keeper in `directory`. A process that has exited counts as an
/// agent's, since a child may have inherited its connection. Pid 0, which a peer outside this container has, does not.
pub fn is_agent_process(directory: &Path, pid: u32) -> bool {
    let Ok(directory) = directory.canonicalize() else { return false };
    if pid != 0 && os::has_sandbox_marker(pid, &sandbox::format_marker(&directory)) {
        return true;
    }
    let (mut next, mut child) = (pid, None::<Process>);
    for _ in 0..MAX_ANCESTRY_DEPTH {
        if next == 0 {
            return false;
        }
        if read_env_marker(next).is_some_and(|keeper_dir| keeper_dir.parent() == Some(&directory))
            || os::read_rlimit_marker(next)
                .is_some_and(|marker| rlimit_marker::belongs_to_directory(&directory, marker))
        {
            return true;
        }
        (next, child) = match (os::read_process(next), child) {
            (Some(process), _) => (process.parent, Some(process)),
            (None, None) => return true,
            // The ancestor is another user's, and hidden from us.
            (None, Some(child)) if os::read_process(child.pid).is_some_and(|current| current.parent == next) => {
                return false;
            }
            // It has just exited, and its children have a new parent.
            (None, Some(_)) => (pid, None),
        };
    }
    true
}

/// Returns `true` if `pid` exists, is hidden in `/proc`, and has the rlimit marker of no keeper in `directory`.
pub(super) fn is_hidden_outsider(directory: &Path, pid: u32) -> bool {
    os::read_process(pid).is_none()
        && os::read_hidden_rlimit_marker(pid)
            .is_some_and(|marker| !rlimit_marker::belongs_to_directory(directory, marker))
}

/// For each TCP connection, given as the peer's address and ours: whether an agent's process made it. One whose peer has
/// disconnected already counts as an agent's.
pub fn classify_connections(directory: &Path, connections: &[(SocketAddr, SocketAddr)]) -> Vec<bool> {
    let mut cache = HashMap::new();
    let mut is_agent = |pid| *cache.entry(pid).or_insert_with(|| is_agent_process(directory, pid));
    let peers = os::find_tcp_peers(connections).into_iter();
    peers.map(|pids| pids.is_none_or(|pids| pids.into_iter().any(&mut is_agent))).collect()
}

pub(super) fn read_env_marker(pid: u32) -> Option<PathBuf> {
    let environment = os::read_environment(pid);
    let mut entries = environment.split(|&byte| byte == 0);
    let value = entries.find_map(|entry| entry.strip_prefix(ENV_MARKER.as_bytes())?.strip_prefix(b"="))?;
    Some(OsStr::from_bytes(value).into())
}

pub(super) struct ProcessTree<'a> {
    pub keeper_dir: &'a KeeperDir,
    pub tree_identity: Option<&'a TreeIdentity>,
}

impl ProcessTree<'_> {
    /// Lists the tree's processes, except the keeper and the caller. If an agent started this gateway, the gateway and
    /// its descendants are excluded.
    fn list_members(&self) -> io::Result<Vec<Process>> {
        let keeper = self.tree_identity.map(|tree_identity| tree_identity.keeper);
        let (mut found, sandbox_marker) = (Vec::new(), sandbox::format_marker(&self.keeper_dir.0));
        let mut children: HashMap<u32, Vec<Process>> = HashMap::new();
        for process in os::list_pids()?.into_iter().filter_map(os::read_process) {
            let predates_keeper = keeper.is_some_and(|keeper| process.started < keeper.started);
            if predates_keeper || (process.pid == std::process::id() && keeper != Some((&process).into())) {
                continue;
            }
            if self.tree_identity.is_some_and(|tree_identity| tree_identity.includes_process(&process))
                || os::read_rlimit_marker(process.pid) == Some(rlimit_marker::compute_marker(self.keeper_dir))
                || read_env_marker(process.pid).as_ref() == Some(&self.keeper_dir.0)
                || os::has_sandbox_marker(process.pid, &sandbox_marker)
            {
                found.push(process);
            } else {
                children.entry(process.parent).or_default().push(process);
            }
        }
        let mut visited = 0;
        while let Some(parent) = found.get(visited) {
            found.extend(children.remove(&parent.pid).unwrap_or_default());
            visited += 1;
        }
        found.retain(|process| keeper != Some(process.into()));
        Ok(found)
    }

    /// For a keeper that is running. Unlike `list_members`, it avoids reading every process of the system where it can.
    pub(super) fn list_descendants(&self) -> io::Result<Vec<Process>> {
        self.tree_identity
            .and_then(|tree_identity| os::list_descendants(tree_identity.keeper.pid))
            .map_or_else(|| self.list_members(), Ok)
    }

    pub(super) fn has_exited(&self) -> bool {
        self.list_members().is_ok_and(|members| !members.iter().any(|process| process.running))
    }

    pub(super) fn terminate(&self) {
        for process in self.list_members().unwrap_or_default() {
            send_signal(process.pid, Signal::TERM);
            send_signal(process.pid, Signal::CONT);
        }
    }

    /// Sends one round of SIGKILL. Returns `true` if any process may still have been running.
    pub(super) fn kill(&self) -> bool {
        let Ok(members) = self.list_members() else { return true };
        // Signalling a group cannot race with a fork. Until a keeper has written its `TreeIdentity`, it may still be in
        // the fork server's group. rustix's `getpgrp` is not used: it cannot represent the 0 of a group whose leader is
        // outside this container.
        if let Some((tree_identity, current_process)) = self.tree_identity.zip(os::read_process(std::process::id())) {
            let groups: HashSet<u32> = members.iter().map(|process| process.group).collect();
            let excluded_groups = [tree_identity.keeper.pid, current_process.group];
            for group in
                groups.into_iter().filter(|group| !excluded_groups.contains(group)).filter_map(to_signal_target)
            {
                let _ = kill_process_group(group, Signal::KILL);
            }
        }
        members.iter().rev().for_each(|process| send_signal(process.pid, Signal::KILL));
        members.iter().any(|process| process.running)
    }
}

/// Kills a keeper and its tree externally, and blocks until they have exited.
pub(super) fn kill_keeper_and_tree(keeper_dir: &KeeperDir) {
    // From here on the keeper either cannot read its launch spec, or has read it and recorded its process ids.
    let _ = keeper_dir.remove_record::<LaunchSpec>();
    let tree_identity = keeper_dir.read_record::<TreeIdentity>().ok().filter(TreeIdentity::is_from_this_boot);
    let signal_keeper = |signal| {
        let keeper = tree_identity.as_ref().map(|tree_identity| tree_identity.keeper);
        let found = keeper
            .and_then(|keeper| os::read_process(keeper.pid).filter(|current| ProcessIdentity::from(current) == keeper));
        found.inspect(|process| send_signal(process.pid, signal)).is_some_and(|process| process.running)
    };
    // The keeper is killed last: while it exists, orphans are reparented to it and remain discoverable.
    signal_keeper(Signal::STOP);
    let tree = ProcessTree { keeper_dir, tree_identity: tree_identity.as_ref() };
    let has_tree_exited = retry_kill(|| tree.kill());
    // A keeper that was stopped while spawning its agent may have left one more process.
    if !(retry_kill(|| signal_keeper(Signal::KILL)) && has_tree_exited && retry_kill(|| tree.kill())) {
        tracing::warn!(keeper = %keeper_dir.0.display(), "cannot kill a process in this agent's process tree");
    }
}

/// Calls `kill` until it returns `false`. Returns `false` if `KILL_TIMEOUT` elapses first.
fn retry_kill(kill: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while kill() {
        if start.elapsed() > KILL_TIMEOUT {
            return false;
        }
        thread::sleep(KILL_INTERVAL);
    }
    true
}

/// Errors are ignored: the process has exited or cannot be signalled, and the next scan shows which.
pub(super) fn send_signal(pid: u32, signal: Signal) {
    if let Some(pid) = to_signal_target(pid) {
        let _ = kill_process(pid, signal);
    }
}

/// Rejects 0 and 1: to `kill`, group 0 is the caller's own and group 1 means every process.
fn to_signal_target(id: u32) -> Option<Pid> {
    i32::try_from(id).ok().filter(|&id| id > 1).and_then(Pid::from_raw)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::{Command, Stdio};

    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    use super::*;

    #[test]
    fn process_with_only_the_rlimit_marker_belongs_only_to_its_keeper() {
        let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [own_directory, other_directory] =
            directories.each_ref().map(|directory| directory.path().canonicalize().unwrap());
        let keeper_dir = KeeperDir(own_directory.join("a"));
        let mut child = Command::new("/bin/cat").env_clear().stdin(Stdio::piped()).spawn().unwrap();
        assert!(!is_agent_process(&own_directory, child.id()));

        let limit = Rlimit { current: Some(rlimit_marker::compute_marker(&keeper_dir)), ..getrlimit(Resource::Locks) };
        prlimit(Some(Pid::from_child(&child)), Resource::Locks, limit).unwrap();
        assert!(is_agent_process(&own_directory, child.id()) && !is_agent_process(&other_directory, child.id()));
        for other_keeper_dir in [own_directory.join("b"), other_directory.join("a")] {
            assert!(ProcessTree { keeper_dir: &KeeperDir(other_keeper_dir), tree_identity: None }.has_exited());
        }
        kill_keeper_and_tree(&keeper_dir);
        assert!(!child.wait().unwrap().success());
    }
}
