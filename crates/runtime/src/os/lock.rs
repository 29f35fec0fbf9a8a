//! Open file description locks on single bytes. Unlike a lock file, a lock on a directory cannot be deleted by itself,
//! and unlike a POSIX lock, it is not released when the process closes another descriptor of the same file.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::{io, mem};

use super::unix::check_status;

/// The lock lasts until `file` is closed. It is shared, since a directory cannot be opened for writing.
pub fn lock_byte_shared(file: &File, offset: u32) -> io::Result<()> {
    call_fcntl(file, libc::F_OFD_SETLK, libc::F_RDLCK as _, offset).map(drop)
}

/// Whether the byte is locked through any open file description other than that of `file`.
pub fn is_byte_locked(file: &File, offset: u32) -> io::Result<bool> {
    let conflict = call_fcntl(file, libc::F_OFD_GETLK, libc::F_WRLCK as _, offset)?;
    Ok(conflict.l_type != libc::F_UNLCK as libc::c_short)
}

fn call_fcntl(file: &File, command: libc::c_int, lock_type: libc::c_short, offset: u32) -> io::Result<libc::flock> {
    // SAFETY: the structure is plain numbers.
    let mut lock: libc::flock = unsafe { mem::zeroed() };
    (lock.l_type, lock.l_whence, lock.l_start, lock.l_len) = (lock_type, libc::SEEK_SET as _, offset as _, 1);
    // SAFETY: both commands take a pointer to one `flock`, which outlives the call.
    check_status(unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) }).map(|_| lock)
}
