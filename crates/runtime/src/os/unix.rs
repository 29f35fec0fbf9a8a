//! What Linux and macOS share: descriptors, forking, and signals that can be polled.
#![allow(unsafe_code)]

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::{fs, mem, ptr};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const MAX_SIGNAL: i32 = 64;
/// The highest limit that every macOS version allows. Agents inherit the limit, and some programs take time in
/// proportion to it.
const TARGET_NOFILE_LIMIT: u64 = 10_240;

static SIGNAL_PIPE: AtomicI32 = AtomicI32::new(-1);
static SIGTERM_RECEIVED: AtomicBool = AtomicBool::new(false);

/// Each live session takes a descriptor, and a shell may allow as few as 256.
pub fn raise_nofile_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let target = maximum.map_or(TARGET_NOFILE_LIMIT, |hard_limit| hard_limit.min(TARGET_NOFILE_LIMIT));
    if let Err(error) =
        setrlimit(Resource::Nofile, Rlimit { current: current.map(|soft_limit| soft_limit.max(target)), maximum })
    {
        tracing::warn!(%error, "cannot raise the open file limit");
    }
}

/// Makes glibc unmap each freed allocation of 1 MiB or more. By default it raises that threshold to 32 MiB, and each
/// thread's heap then keeps the memory of the largest agent line that it has handled.
pub fn limit_heap_retention() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call only sets a parameter of the allocator, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}

/// Whether SIGHUP is ignored, as it is under `nohup`.
pub fn is_hangup_ignored() -> bool {
    // SAFETY: with a null second argument the call only writes to `action`, which is plain numbers.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGHUP, ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Closes all but stdin, stdout and stderr. Call it before this process opens anything of its own.
pub(crate) fn close_inherited_descriptors() -> io::Result<()> {
    let descriptors: Vec<i32> =
        fs::read_dir("/dev/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    descriptors.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO).for_each(close_inherited_descriptor);
    Ok(())
}

/// Call it before this process opens anything of its own.
pub(crate) fn close_inherited_descriptor(descriptor: i32) {
    // SAFETY: nothing in this process owns it yet.
    unsafe { libc::close(descriptor) };
}

pub(crate) enum Forked {
    Parent,
    Child,
}

/// Call only in a single-threaded process.
pub(crate) fn fork() -> io::Result<Forked> {
    // SAFETY: with no other thread, nothing is locked or half done in the child.
    Ok(if check_status(unsafe { libc::fork() })? == 0 { Forked::Child } else { Forked::Parent })
}

pub(super) fn check_status(status: i32) -> io::Result<i32> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

/// The read end of a self-pipe, which becomes readable when a signal arrives.
pub(crate) struct Signals(UnixStream);

impl Signals {
    /// Non-fatal signals are caught rather than ignored, because a child would inherit `SIG_IGN`.
    pub(crate) fn install_handlers() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        if let inherited @ 0.. = SIGNAL_PIPE.swap(writer.into_raw_fd(), Ordering::SeqCst) {
            // SAFETY: it is the fork server's pipe, which only `handle_signal` used.
            unsafe { libc::close(inherited) };
            // A signal may have come since the fork.
            handle_signal(0);
        }
        let caught = [libc::SIGCHLD, libc::SIGTERM, libc::SIGHUP, libc::SIGPIPE, libc::SIGXFSZ];
        // SAFETY: `handle_signal` is async-signal-safe, and the set is initialised before it is used.
        unsafe {
            for signal in 1..=MAX_SIGNAL {
                let handler = handle_signal as extern "C" fn(i32) as libc::sighandler_t;
                libc::signal(signal, if caught.contains(&signal) { handler } else { libc::SIG_DFL });
            }
            let mut empty_set = mem::zeroed();
            libc::sigemptyset(&mut empty_set);
            libc::sigprocmask(libc::SIG_SETMASK, &empty_set, ptr::null_mut());
        }
        Ok(Self(reader))
    }

    /// Drains the pipe. Returns `true` if SIGTERM was ever received.
    pub(crate) fn poll_sigterm(&mut self) -> bool {
        while matches!(self.0.read(&mut [0; 64]), Ok(1..)) {}
        SIGTERM_RECEIVED.load(Ordering::SeqCst)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

extern "C" fn handle_signal(signal: i32) {
    SIGTERM_RECEIVED.fetch_or(signal == libc::SIGTERM, Ordering::SeqCst);
    // SAFETY: `SIGNAL_PIPE` is set before this handler is installed, and is closed only after it has been replaced.
    let writer = unsafe { BorrowedFd::borrow_raw(SIGNAL_PIPE.load(Ordering::SeqCst)) };
    // If the pipe is full, it is already readable.
    let _ = rustix::io::write(writer, &[0]);
}
