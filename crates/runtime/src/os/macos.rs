//! macOS: processes are read through libproc. There is no subreaper, so orphans are found only by sandbox marker,
//! environment marker and session id.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{io, mem, ptr};

use super::unix::check_status;
use super::{Peer, Process};

pub(crate) const ADOPTS_ORPHANS: bool = false;
/// Upper bounds on the kernel's limits for processes, and for the bytes of arguments and environment.
const PROCESS_LIMIT: usize = 100_000;
const ARGUMENTS_LIMIT: usize = 1 << 20;
const DESCRIPTOR_LIMIT: usize = 1 << 16;

const SANDBOX_FILTER_GLOBAL_NAME: c_int = 2;

// libSystem exports these, and WebKit's `SandboxSPI.h` declares them.
unsafe extern "C" {
    safe static SANDBOX_CHECK_NO_REPORT: c_int;
    /// Returns 0 if `operation` is allowed, and 1 if it is denied.
    fn sandbox_check(pid: libc::pid_t, operation: *const c_char, filter: c_int, ...) -> c_int;
}

/// Keeps debuggers from attaching. macOS has no way to hide a process's environment from its own user.
pub fn set_non_dumpable() -> io::Result<()> {
    // SAFETY: this request takes no pointer.
    check_status(unsafe { libc::ptrace(libc::PT_DENY_ATTACH, 0, ptr::null_mut(), 0) }).map(drop)
}

/// A path by which this process can start its own program again.
pub fn get_current_exe() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// Does nothing: on macOS a process is always named after its program.
pub(crate) fn set_process_name(_name: &CStr) -> io::Result<()> {
    Ok(())
}

pub(crate) fn init_keeper_process(_marker: u64) -> io::Result<()> {
    Ok(())
}

/// Changes whenever pids are reset.
pub(crate) fn read_boot_id() -> String {
    let mut id = [0u8; 64];
    let mut length = id.len();
    // SAFETY: the kernel writes at most `length` bytes to `id`.
    unsafe {
        libc::sysctlbyname(c"kern.bootsessionuuid".as_ptr(), id.as_mut_ptr().cast(), &mut length, ptr::null_mut(), 0)
    };
    String::from_utf8_lossy(&id).trim_end_matches('\0').to_owned()
}

pub(crate) fn list_pids() -> io::Result<Vec<u32>> {
    let mut pids = vec![0u32; PROCESS_LIMIT];
    // SAFETY: the size given is that of `pids`, in bytes.
    let count = check_status(unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&*pids) as i32) })?;
    pids.truncate(count as usize);
    Ok(pids)
}

pub(crate) fn read_process(pid: u32) -> Option<Process> {
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: the structure is plain numbers, and the size given is its own.
    let (info, filled, session) = unsafe {
        let mut info: libc::proc_bsdinfo = mem::zeroed();
        let filled = libc::proc_pidinfo(pid as i32, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size);
        (info, filled, libc::getsid(pid as i32))
    };
    (filled == size).then(|| Process {
        pid,
        parent: info.pbi_ppid,
        group: info.pbi_pgid,
        session: session.cast_unsigned(),
        started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        running: info.pbi_status != libc::SZOMB,
    })
}

/// A process has started by now exactly if its `(started, pid)` is at most this.
pub(crate) fn get_process_clock() -> Option<(u64, u32)> {
    Some((SystemTime::UNIX_EPOCH.elapsed().ok()?.as_micros().try_into().ok()?, u32::MAX))
}

/// Always `None`: the kernel does not report it.
pub(crate) fn read_last_pid() -> Option<u32> {
    None
}

/// Does nothing: macOS does not count clean pages in a process's memory.
pub fn release_startup_memory() {}

/// Always `None`: an orphan is no longer a keeper's descendant here.
pub(crate) fn list_descendants(_pid: u32) -> Option<Vec<Process>> {
    None
}

pub(crate) fn get_process_name(pid: u32) -> Option<String> {
    let mut name = [0u8; 64];
    // SAFETY: the size given is that of `name`.
    let length = unsafe { libc::proc_name(pid as i32, name.as_mut_ptr().cast(), name.len() as u32) };
    let name = name.get(..usize::try_from(length).ok()?).filter(|name| !name.is_empty())?;
    Some(String::from_utf8_lossy(name).into_owned())
}

/// The program and its arguments. Empty if they are hidden.
pub(crate) fn list_arguments(pid: u32) -> Vec<String> {
    // The argument count is followed by the executable's path, padding, the arguments and the environment.
    let bytes = read_environment(pid);
    let Some((count, strings)) = bytes.split_first_chunk::<4>() else { return Vec::new() };
    let arguments = strings.split(|&byte| byte == 0).skip(1).skip_while(|string| string.is_empty());
    arguments.take(u32::from_ne_bytes(*count) as usize).map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}

/// Whether both stdin and stdout are pipes or sockets. `None` if its descriptors are hidden.
pub(crate) fn has_piped_stdio(pid: u32) -> Option<bool> {
    // The kernel may list the descriptors in either order.
    let mut descriptors = vec![libc::proc_fdinfo { proc_fd: -1, proc_fdtype: 0 }; DESCRIPTOR_LIMIT];
    let size = size_of_val(&*descriptors) as i32;
    // SAFETY: the size given is that of `descriptors`, in bytes.
    let filled =
        unsafe { libc::proc_pidinfo(pid as i32, libc::PROC_PIDLISTFDS, 0, descriptors.as_mut_ptr().cast(), size) };
    let is_piped = |descriptor: &&libc::proc_fdinfo| {
        matches!(descriptor.proc_fd, 0 | 1)
            && matches!(descriptor.proc_fdtype as i32, libc::PROX_FDTYPE_PIPE | libc::PROX_FDTYPE_SOCKET)
    };
    (filled > 0).then(|| descriptors.iter().filter(is_piped).count() == 2)
}

/// The arguments and `NAME=value` entries that a process started with, each ended by a NUL. Empty if they are hidden.
pub(crate) fn read_environment(pid: u32) -> Vec<u8> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as i32];
    let mut bytes = vec![0u8; ARGUMENTS_LIMIT];
    let mut length = bytes.len();
    // SAFETY: `name` has three parts, and the kernel writes at most `length` bytes to `bytes`.
    let status =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, bytes.as_mut_ptr().cast(), &mut length, ptr::null_mut(), 0) };
    bytes.truncate(if status == 0 { length } else { 0 });
    bytes
}

pub(crate) fn read_rlimit_marker(_pid: u32) -> Option<u64> {
    None
}

pub(crate) fn read_hidden_rlimit_marker(_pid: u32) -> Option<u64> {
    None
}

/// Whether the sandbox of `pid` allows the service `marker` in particular. A process without a sandbox may use any.
pub(crate) fn has_sandbox_marker(pid: u32, marker: &str) -> bool {
    let check_service = |name: &CStr| {
        let filter = SANDBOX_FILTER_GLOBAL_NAME | SANDBOX_CHECK_NO_REPORT;
        // SAFETY: this filter takes one further argument, a C string.
        unsafe { sandbox_check(pid as i32, c"mach-lookup".as_ptr(), filter, name.as_ptr()) }
    };
    CString::new(marker).is_ok_and(|marker| check_service(&marker) == 0 && check_service(c"threadbound.none") == 1)
}

pub(crate) fn read_session_stamp(_pid: u32) -> Option<String> {
    None
}

pub(crate) fn get_peer(stream: &UnixStream) -> io::Result<Peer> {
    let (mut pid, mut user, mut group) = (0u32, 0, 0);
    let mut length = size_of_val(&pid) as libc::socklen_t;
    let socket = stream.as_raw_fd();
    // SAFETY: every pointer is to a local of the size that the call writes.
    unsafe {
        check_status(libc::getpeereid(socket, &mut user, &mut group))?;
        check_status(libc::getsockopt(
            socket,
            libc::SOL_LOCAL,
            libc::LOCAL_PEERPID,
            (&raw mut pid).cast(),
            &mut length,
        ))?;
    }
    Ok(Peer { pid, user })
}

/// For each TCP connection, given as the peer's address and ours: the local processes that hold the peer's end, or `None`
/// if the peer has disconnected or the lookup failed.
pub(crate) fn find_tcp_peers(connections: &[(SocketAddr, SocketAddr)]) -> Vec<Option<Vec<u32>>> {
    let output = std::process::Command::new("/usr/sbin/lsof").args(super::lsof::ARGUMENTS).output();
    let listing = output.map(|output| output.stdout).unwrap_or_default();
    super::lsof::find_peers(&String::from_utf8_lossy(&listing), connections)
}

/// A short path to a directory, valid until this value is dropped: a symlink in a private temporary directory.
#[derive(Debug)]
pub(crate) struct DirectoryAlias(tempfile::TempDir);

impl DirectoryAlias {
    pub(crate) fn new(directory: &Path) -> io::Result<Self> {
        let alias = Self(tempfile::tempdir_in("/tmp")?);
        std::os::unix::fs::symlink(directory.canonicalize()?, alias.path())?;
        Ok(alias)
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("to")
    }
}
