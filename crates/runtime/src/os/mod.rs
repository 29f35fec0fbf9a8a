//! Platform-specific code and all unsafe calls, behind a safe interface.

pub mod socket;

mod lock;
#[cfg(any(target_os = "macos", test))]
mod lsof;
mod network;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;
mod unix;

pub use lock::{is_byte_locked, lock_byte_shared};
pub(crate) use network::{restrict_socket_families, take_inherited_socket};
pub(crate) use system::{
    ADOPTS_ORPHANS, DirectoryAlias, find_tcp_peers, get_peer, get_process_clock, get_process_name, has_piped_stdio,
    has_sandbox_marker, init_keeper_process, list_arguments, list_descendants, list_pids, read_boot_id,
    read_environment, read_hidden_rlimit_marker, read_last_pid, read_process, read_rlimit_marker, read_session_stamp,
    set_process_name,
};
pub use system::{get_current_exe, release_startup_memory, set_non_dumpable};
pub(crate) use unix::{Forked, Signals, close_inherited_descriptor, close_inherited_descriptors, fork};
pub use unix::{is_hangup_ignored, limit_heap_retention, raise_nofile_limit};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Process {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
    /// The start time, in the system's own unit. With the pid, it identifies a process within one boot.
    pub started: u64,
    /// `false` for a zombie.
    pub running: bool,
}

/// The credentials of a Unix socket's peer.
pub(crate) struct Peer {
    /// 0 if it is outside our container.
    pub pid: u32,
    pub user: u32,
}
