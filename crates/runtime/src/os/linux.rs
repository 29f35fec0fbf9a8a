//! Linux: processes are read from `/proc`, and a keeper adopts its agent's orphans.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::ffi::CStr;
use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::process::{DumpableBehavior, Resource, Rlimit, getrlimit, setrlimit};

use super::unix::check_status;
use super::{Peer, Process};

pub(crate) const ADOPTS_ORPHANS: bool = true;

/// Keeps other processes of this user from reading this one's memory and environment.
pub fn set_non_dumpable() -> io::Result<()> {
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// A path by which this process can start its own program again, even after an upgrade replaced the file.
pub fn get_current_exe() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Returns free heap to the system, and unmaps this program's code, most of which runs only during startup. A page that is
/// needed again is mapped from the page cache.
#[allow(unsafe_code)]
pub fn release_startup_memory() {
    // See end(3).
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    // SAFETY: the range is a read-only mapping of the executable, so no page differs from the file. `malloc_trim` takes
    // the allocator's own locks.
    unsafe {
        #[cfg(target_env = "gnu")]
        libc::malloc_trim(0);
        libc::madvise(start.cast_mut().cast(), end.addr() - start.addr(), libc::MADV_DONTNEED);
    }
}

/// Sets the name that `ps` and `pkill` use for this process.
pub(crate) fn set_process_name(name: &CStr) -> io::Result<()> {
    Ok(rustix::thread::set_name(name)?)
}

pub(crate) fn init_keeper_process(marker: u64) -> io::Result<()> {
    // Children inherit this limit, and Linux never enforces it. Under a low hard limit, the tree gets no marker.
    let _ = setrlimit(Resource::Locks, Rlimit { current: Some(marker), ..getrlimit(Resource::Locks) });
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// Changes whenever pids are reset: when the machine or the container restarts.
pub(crate) fn read_boot_id() -> String {
    static BOOT_ID: OnceLock<String> = OnceLock::new();
    if let Some(boot_id) = BOOT_ID.get() {
        return boot_id.clone();
    }
    let (machine, init) = (fs::read_to_string("/proc/sys/kernel/random/boot_id"), read_process(1));
    let is_complete = machine.is_ok() && init.is_some();
    let boot_id = format!("{}/{}", machine.unwrap_or_default().trim(), init.map_or(0, |init| init.started));
    // A failed read may be transient, as at the open file limit.
    if is_complete { BOOT_ID.get_or_init(|| boot_id).clone() } else { boot_id }
}

/// For a file of `/proc` that is one short line, which a single read returns whole. `fs::read` makes several more calls.
fn read_short_file(path: &str) -> Option<Vec<u8>> {
    let mut buffer = [0; 4096];
    let length = fs::File::open(path).and_then(|mut file| file.read(&mut buffer)).ok()?;
    Some(buffer[..length].to_vec())
}

pub(crate) fn list_pids() -> io::Result<Vec<u32>> {
    Ok(fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

pub(crate) fn read_process(pid: u32) -> Option<Process> {
    let stat = read_short_file(&format!("/proc/{pid}/stat"))?;
    // The program's name is in parentheses, and may contain any byte.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
    let (state, threads) = (*fields.first()?, *fields.get(17)?);
    Some(Process {
        pid,
        parent: fields[1].parse().ok()?,
        group: fields[2].parse().ok()?,
        session: fields[3].parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
        // A process whose first thread has ended reads as a zombie while its others run.
        running: !matches!((state, threads), ("Z" | "X", "0" | "1")),
    })
}

/// A process has started by now exactly if its `(started, pid)` is at most this. The pid orders those of one 10 ms
/// tick. It reads only the kernel's memory, so it does not block.
pub(crate) fn get_process_clock() -> Option<(u64, u32)> {
    let ticks = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.replace('.', "").parse().ok()?;
    Some((ticks, fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()?))
}

/// While this value is unchanged, no process has started. It reads only the kernel's memory, so it does not block.
pub(crate) fn read_last_pid() -> Option<u32> {
    str::from_utf8(&read_short_file("/proc/sys/kernel/ns_last_pid")?).ok()?.trim().parse().ok()
}

/// `None` if the kernel does not list children.
pub(crate) fn list_descendants(pid: u32) -> Option<Vec<Process>> {
    fs::metadata(format!("/proc/{pid}/task/{pid}/children")).ok()?;
    let (mut descendants, mut parents) = (Vec::<Process>::new(), vec![pid]);
    while let Some(parent) = parents.pop() {
        for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            for child in children.split_whitespace().filter_map(|pid| read_process(pid.parse().ok()?)) {
                parents.push(child.pid);
                descendants.push(child);
            }
        }
    }
    Some(descendants)
}

/// From its first argument: Node renames its main thread, and `comm` with it.
pub(crate) fn get_process_name(pid: u32) -> Option<String> {
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let program = arguments.split(|byte| b"\0 ".contains(byte)).next()?.rsplit(|&byte| byte == b'/').next()?;
    let name: String = String::from_utf8_lossy(program).chars().take(64).collect();
    Some(if name.is_empty() { format!("pid {pid}") } else { name })
}

/// The program and its arguments. Empty if they are hidden.
pub(crate) fn list_arguments(pid: u32) -> Vec<String> {
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&arguments).split_terminator('\0').map(str::to_owned).collect()
}

/// Whether both stdin and stdout are pipes or sockets. `None` if its descriptors are hidden.
pub(crate) fn has_piped_stdio(pid: u32) -> Option<bool> {
    let is_piped = |descriptor: u8| match fs::metadata(format!("/proc/{pid}/fd/{descriptor}")) {
        Ok(file) => Some(file.file_type().is_fifo() || file.file_type().is_socket()),
        Err(error) => (error.kind() == io::ErrorKind::NotFound).then_some(false),
    };
    Some(is_piped(0)? && is_piped(1)?)
}

/// The `NAME=value` entries that a process started with, each ended by a NUL. Empty if they are hidden.
pub(crate) fn read_environment(pid: u32) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/environ")).unwrap_or_default()
}

/// Returns the marker that a keeper passed to [`init_keeper_process`], which all its descendants inherit regardless of
/// their environment.
pub(crate) fn read_rlimit_marker(pid: u32) -> Option<u64> {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
    limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?.split_whitespace().next()?.parse().ok()
}

/// Like [`read_rlimit_marker`], for a process of this user that `/proc` hides. rustix is not used, since it can only
/// set a limit.
#[allow(unsafe_code)]
pub(crate) fn read_hidden_rlimit_marker(pid: u32) -> Option<u64> {
    let (pid, mut limit) =
        (i32::try_from(pid).ok().filter(|&pid| pid > 0)?, libc::rlimit64 { rlim_cur: 0, rlim_max: 0 });
    // SAFETY: the kernel writes only to `limit`, which is plain numbers.
    check_status(unsafe { libc::prlimit64(pid, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) }).ok()?;
    Some(limit.rlim_cur)
}

/// Always `false`: the rlimit marker serves instead.
pub(crate) fn has_sandbox_marker(_pid: u32, _marker: &str) -> bool {
    false
}

/// Distinguishes two sessions with the same id, on kernels that give each session an autogroup.
pub(crate) fn read_session_stamp(pid: u32) -> Option<String> {
    fs::read_to_string(format!("/proc/{pid}/autogroup")).ok()?.split_whitespace().next().map(str::to_owned)
}

/// rustix is not used, since its pid type cannot represent the 0 that the kernel may return.
#[allow(unsafe_code)]
pub(crate) fn get_peer(stream: &UnixStream) -> io::Result<Peer> {
    let (mut peer, mut length) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    let (socket, destination) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the kernel writes at most `length` bytes to `peer`, which is plain numbers.
    check_status(unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, destination, &mut length) })?;
    Ok(Peer { pid: peer.pid.cast_unsigned(), user: peer.uid })
}

/// For each TCP connection, given as the peer's address and ours: the local processes that hold the peer's end, or `None`
/// if the peer has disconnected.
pub(crate) fn find_tcp_peers(connections: &[(SocketAddr, SocketAddr)]) -> Vec<Option<Vec<u32>>> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| fs::read_to_string(path).unwrap_or_default()).concat();
    // Some sandboxes list no sockets at all, not even our listener.
    if tables.lines().count() <= 2 {
        return vec![Some(Vec::new()); connections.len()];
    }
    let parse_row = |line| {
        let columns: Vec<&str> = str::split_whitespace(line).collect();
        let inode = *columns.get(9)?;
        Some(((parse_endpoint(columns[1])?, parse_endpoint(columns[2])?), inode))
    };
    let inodes: HashMap<_, _> = tables.lines().rev().filter_map(parse_row).collect();
    let normalize = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let find_inode = |local, remote| inodes.get(&(normalize(local), normalize(remote))).copied();
    let holders = LazyCell::new(list_descriptor_holders);
    let find_peers = |&(peer_address, local_address): &(SocketAddr, SocketAddr)| match (
        find_inode(peer_address, local_address),
        find_inode(local_address, peer_address),
    ) {
        (Some("0"), _) | (None, None) => None,
        (None, Some(_)) => Some(Vec::new()),
        (Some(inode), _) => Some(holders.as_ref()?.get(&format!("socket:[{inode}]")).cloned().unwrap_or_default()),
    };
    connections.iter().map(find_peers).collect()
}

/// The pids that have each file or socket open, by the target of its link in `/proc/PID/fd`.
fn list_descriptor_holders() -> Option<HashMap<String, Vec<u32>>> {
    let mut holders = HashMap::<String, Vec<u32>>::new();
    for pid in list_pids().ok()? {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        for target in descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok()) {
            holders.entry(target.to_string_lossy().into()).or_default().push(pid);
        }
    }
    Some(holders)
}

/// The kernel writes an address as hexadecimal words in its own byte order.
fn parse_endpoint(text: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = text.split_once(':')?;
    let parse_word = |hex| Some(u32::from_str_radix(str::from_utf8(hex).ok()?, 16).ok()?.to_ne_bytes());
    let bytes = address.as_bytes().chunks(8).map(parse_word).collect::<Option<Vec<_>>>()?.concat();
    let address = match <[u8; 4]>::try_from(&*bytes) {
        Ok(ipv4_bytes) => IpAddr::from(ipv4_bytes),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

/// A short path to a directory, valid until this value is dropped.
#[derive(Debug)]
pub(crate) struct DirectoryAlias(OwnedFd);

impl DirectoryAlias {
    pub(crate) fn new(directory: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(directory, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    pub(crate) fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}
