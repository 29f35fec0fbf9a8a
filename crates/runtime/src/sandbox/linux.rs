//! Landlock, seccomp and capabilities.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope, make_bitflags,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use threadbound_core::sandbox::{Access, Mechanism};

use super::spec::{MIN_LANDLOCK_ABI, Support, UNIX_SOCKETS_ABI};

/// In order of preference.
pub(super) const MECHANISMS: &[Mechanism] = &[Mechanism::Bubblewrap, Mechanism::Landlock];

/// From this version Landlock confines signals and abstract Unix sockets.
const SCOPES_ABI: u8 = 6;
/// `/dev/pts` is missing, since it holds the user's own terminals too.
const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// On x86-64, a system call's number with this bit set is the same call in the x32 ABI.
const X32_SYSCALL_BIT: i64 = 0x4000_0000;
const SOCKET_TYPE_MASK: u64 = 0xf;

/// Returns the highest version that matters here and that the kernel has, or 0.
pub(super) fn get_landlock_abi() -> u8 {
    let is_supported = |abi: &u8| {
        let ruleset = create_ruleset().handle_access(AccessFs::from_all(to_abi(*abi)));
        ruleset.and_then(|ruleset| if *abi < SCOPES_ABI { Ok(ruleset) } else { ruleset.scope(Scope::Signal) }).is_ok()
    };
    [UNIX_SOCKETS_ABI, SCOPES_ABI, MIN_LANDLOCK_ABI].into_iter().find(is_supported).unwrap_or(0)
}

/// Whether this process needs no user namespace for the others.
pub(super) fn can_create_namespaces() -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN))
}

/// Fails if `path` contains a symlink, which an agent may have swapped in since the policy was computed.
pub(super) fn open_exact_path(path: &Path) -> io::Result<OwnedFd> {
    let file = open_path(path)?;
    if fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))? != path {
        return Err(io::Error::other(format!("{} was replaced while the agent was starting", path.display())));
    }
    Ok(file)
}

/// Restricts this process and its descendants irreversibly.
pub(super) fn restrict_self(support: Support, rules: &BTreeMap<PathBuf, Access>) -> io::Result<()> {
    let mut ruleset = create_ruleset();
    if support.landlock_abi >= SCOPES_ABI {
        ruleset = ruleset.scope(Scope::AbstractUnixSocket | Scope::Signal).map_err(io::Error::other)?;
    }
    if support.mechanism == Mechanism::Bubblewrap {
        // Abstract sockets belong to the network namespace, which may be the host's. A ruleset that handles no file
        // access still lets a nested sandbox mount.
        if support.landlock_abi >= SCOPES_ABI {
            ruleset.create().and_then(|ruleset| ruleset.restrict_self()).map_err(io::Error::other)?;
        }
        return Ok(());
    }
    let abi = to_abi(support.landlock_abi);
    let mut ruleset =
        ruleset.handle_access(AccessFs::from_all(abi)).and_then(Ruleset::create).map_err(io::Error::other)?;
    for (file, rights) in list_grants(abi, rules)? {
        let is_directory = FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode) == FileType::Directory;
        let rights = rights & if is_directory { AccessFs::from_all(abi) } else { AccessFs::from_file(abi) };
        if !rights.is_empty() {
            ruleset = ruleset.add_rule(PathBeneath::new(file, rights)).map_err(io::Error::other)?;
        }
    }
    // This also sets `no_new_privs`, so root does not regain its capabilities at the next exec.
    ruleset.restrict_self().map_err(io::Error::other)?;
    let kept = capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() })?;
    if support.blocks_unix_sockets() {
        block_unix_sockets().map_err(io::Error::other)?;
    }
    Ok(())
}

fn list_grants(abi: ABI, rules: &BTreeMap<PathBuf, Access>) -> io::Result<Vec<(OwnedFd, BitFlags<AccessFs>)>> {
    let (read, write) =
        (AccessFs::from_read(abi), AccessFs::from_all(abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock));
    // Semaphores are files in `/dev/shm`. It cannot be listed, since other programs' are there too.
    let shared_memory = make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | MakeReg | RemoveFile});
    // Landlock itself denies the environment, memory and descriptors of any process outside the sandbox.
    let implied = [("/proc", read), ("/proc/self/exe", read), ("/dev/shm", shared_memory)];
    let implied = implied.into_iter().chain(DEVICES.map(|device| (device, write)));
    let mut grants: Vec<_> =
        implied.filter_map(|(path, rights)| Some((open_path(Path::new(path)).ok()?, rights))).collect();
    for (path, access) in rules {
        let rights = match access {
            Access::Write => write,
            Access::Read => read,
            Access::Connect => AccessFs::ResolveUnix.into(),
            Access::Hidden | Access::Private => continue,
        };
        match open_exact_path(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            result => grants.push((result?, rights)),
        }
    }
    Ok(grants)
}

/// A stream socket pair stays allowed, since it cannot be connected to anything else.
fn block_unix_sockets() -> Result<(), seccompiler::Error> {
    let match_argument = |index, operator, value: i32| {
        let condition = SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value.unsigned_abs().into())?;
        SeccompRule::new(vec![condition])
    };
    let match_type = |socket_type| match_argument(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE_MASK), socket_type);
    let rules = [
        (libc::SYS_socket, vec![match_argument(0, SeccompCmpOp::Eq, libc::AF_UNIX)?]),
        (libc::SYS_socketpair, vec![match_type(libc::SOCK_DGRAM)?, match_type(libc::SOCK_RAW)?]),
        // io_uring creates sockets without a system call.
        (libc::SYS_io_uring_setup, Vec::new()),
    ];
    let rules =
        rules.into_iter().flat_map(|(number, rules)| [(number | X32_SYSCALL_BIT, rules.clone()), (number, rules)]);
    let (denial, architecture) =
        (SeccompAction::Errno(libc::EACCES.unsigned_abs()), std::env::consts::ARCH.try_into()?);
    let program: BpfProgram =
        SeccompFilter::new(rules.collect(), SeccompAction::Allow, denial, architecture)?.try_into()?;
    seccompiler::apply_filter(&program)
}

fn open_path(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

fn create_ruleset() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

fn to_abi(version: u8) -> ABI {
    if version >= UNIX_SOCKETS_ABI { ABI::V9 } else { ABI::V3 }
}
