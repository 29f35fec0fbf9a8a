//! System calls for the first program in a sandbox that has its own network namespace.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use super::unix::check_status;

/// Call it once, before this process opens any descriptor of its own.
pub(crate) fn take_inherited_socket(descriptor: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the first call only tests that the descriptor is open, and nothing in this process owns it yet.
    unsafe { check_status(libc::fcntl(descriptor, libc::F_GETFD)).map(|_| OwnedFd::from_raw_fd(descriptor)) }
}

/// Limits this process and its descendants to the socket families that a network namespace isolates. `AF_VSOCK`, for
/// one, would reach the hypervisor. `io_uring` is disabled, since it creates sockets without `socket`.
#[cfg(target_os = "linux")]
pub(crate) fn restrict_socket_families() -> io::Result<()> {
    use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule};

    /// x86-64 kernels may also accept each call under its x32 number.
    const X32_SYSCALL_BIT: i64 = 0x4000_0000;
    let install_filter = || -> seccompiler::Result<()> {
        let is_other_family = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]
            .map(|family| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64));
        let socket_rule = SeccompRule::new(is_other_family.into_iter().collect::<Result<_, _>>()?)?;
        let rules = [(libc::SYS_socket, vec![socket_rule]), (libc::SYS_io_uring_setup, Vec::new())]
            .into_iter()
            .flat_map(|(number, rules)| [(number, rules.clone()), (number | X32_SYSCALL_BIT, rules)]);
        let (denial, architecture) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into()?);
        let filter = SeccompFilter::new(rules.collect(), SeccompAction::Allow, denial, architecture)?;
        seccompiler::apply_filter(&seccompiler::BpfProgram::try_from(filter)?)
    };
    install_filter().map_err(io::Error::other)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn restrict_socket_families() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
