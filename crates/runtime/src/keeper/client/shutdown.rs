//! Stops agents by signalling their keepers. It needs no store, no keeper connection and no free disk space.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::process::Signal;
use threadbound_core::id::SessionKey;

use crate::keeper::keeper_dir::{ExitRecord, KeeperDir, LaunchSpec};
use crate::keeper::rlimit_marker;
use crate::keeper::tree::{self, ProcessTree, TreeIdentity};
use crate::os;

/// An empty file in a keeper's directory. It tells the next reader of the spool that a user ended the agent.
const CANCEL_MARKER: &str = "cancelled";
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// On a full disk, a keeper outlives its agent until it can write the agent's last output.
const KEEPER_EXIT_TIMEOUT: Duration = Duration::from_millis(500);

/// Returns the prefix of the incarnation names of `session`.
pub(crate) fn format_session_name(session: &SessionKey) -> String {
    session.as_str().replace(|character: char| !character.is_ascii_alphanumeric(), "-")
}

pub(super) fn is_cancelled(keeper_dir: &KeeperDir) -> bool {
    keeper_dir.0.join(CANCEL_MARKER).exists()
}

/// Whether any agent of `directory` has files or processes. Processes count even if the directory was deleted.
pub fn has_agents(directory: &Path) -> bool {
    list_keeper_dirs(directory, None).is_ok_and(|keeper_dirs| !keeper_dirs.is_empty())
}

/// Ends the agents in `directory`: all, or those of `session`. What still runs after `timeout` is killed. Blocks until
/// none of their processes is left, and returns how many agents were found.
pub fn stop_agents(directory: &Path, session: Option<&SessionKey>, timeout: Duration) -> io::Result<usize> {
    let keeper_dirs = list_keeper_dirs(directory, session)?;
    if keeper_dirs.is_empty() {
        return Ok(0);
    }
    let tree_identities: Vec<Option<TreeIdentity>> = keeper_dirs.iter().map(request_stop).collect();
    let list_keepers =
        || tree_identities.iter().flatten().filter_map(TreeIdentity::find_keeper).collect::<HashSet<u32>>();
    let list_survivors = || {
        let keepers = list_keepers();
        list_processes(&keeper_dirs)
            .map(|pids| pids.into_iter().filter(|pid| !keepers.contains(pid)).collect::<Vec<_>>())
    };
    wait_until(timeout, || list_survivors().is_ok_and(|pids| pids.is_empty()));
    wait_until(KEEPER_EXIT_TIMEOUT, || list_keepers().is_empty());
    for (keeper_dir, tree_identity) in keeper_dirs.iter().zip(&tree_identities) {
        let has_started_agent = tree_identity.as_ref().is_some_and(|tree_identity| tree_identity.agent.is_some());
        if !(keeper_dir.has_record::<ExitRecord>()
            || has_started_agent && ProcessTree { keeper_dir, tree_identity: tree_identity.as_ref() }.has_exited())
        {
            tree::kill_keeper_and_tree(keeper_dir);
        }
    }
    match list_survivors()? {
        survivors if survivors.is_empty() => Ok(keeper_dirs.len()),
        survivors => Err(io::Error::other(format!("cannot kill the processes {survivors:?}"))),
    }
}

fn list_keeper_dirs(directory: &Path, session: Option<&SessionKey>) -> io::Result<Vec<KeeperDir>> {
    let directory = directory.canonicalize().unwrap_or_else(|_| directory.to_owned());
    let entries = fs::read_dir(&directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let marked_paths =
        os::list_pids()?.into_iter().filter_map(tree::read_env_marker).filter(|path| path.parent() == Some(&directory));
    let prefix = session.map(|session| format_session_name(session) + "-");
    let is_selected = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match &prefix {
            Some(prefix) => name.strip_prefix(prefix).is_some_and(|launch| !launch.contains('-')),
            // The fork server's environment marker begins with a dot.
            None => !name.starts_with('.'),
        }
    };
    Ok(entries.chain(marked_paths).filter(is_selected).collect::<BTreeSet<_>>().into_iter().map(KeeperDir).collect())
}

/// The running processes that have the environment or rlimit marker of one of `keeper_dirs`, keepers included.
fn list_processes(keeper_dirs: &[KeeperDir]) -> io::Result<Vec<u32>> {
    let markers: HashSet<u64> = keeper_dirs.iter().map(rlimit_marker::compute_marker).collect();
    let is_member = |pid: &u32| {
        let marker = os::read_rlimit_marker(*pid).filter(|marker| markers.contains(marker));
        let marker =
            marker.or_else(|| tree::read_env_marker(*pid).map(|path| rlimit_marker::compute_marker(&KeeperDir(path))));
        marker.is_some_and(|marker| markers.contains(&marker))
            && os::read_process(*pid).is_some_and(|process| process.running)
    };
    Ok(os::list_pids()?.into_iter().filter(is_member).collect())
}

fn request_stop(keeper_dir: &KeeperDir) -> Option<TreeIdentity> {
    let read_tree_identity = || keeper_dir.read_record::<TreeIdentity>().ok().filter(TreeIdentity::is_from_this_boot);
    if keeper_dir.has_record::<ExitRecord>() {
        return read_tree_identity();
    }
    // If the marker cannot be created, the turn is reported as interrupted instead of cancelled.
    let _ = File::create(keeper_dir.0.join(CANCEL_MARKER));
    // From here on the keeper either cannot read its launch spec, or has recorded its process id.
    let _ = keeper_dir.remove_record::<LaunchSpec>();
    let tree_identity = read_tree_identity();
    match tree_identity.as_ref().and_then(TreeIdentity::find_keeper) {
        Some(keeper) => {
            tree::send_signal(keeper, Signal::TERM);
            tree::send_signal(keeper, Signal::CONT);
        }
        None => ProcessTree { keeper_dir, tree_identity: tree_identity.as_ref() }.terminate(),
    }
    tree_identity
}

fn wait_until(timeout: Duration, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() && start.elapsed() < timeout {
        thread::sleep(POLL_INTERVAL);
    }
}
