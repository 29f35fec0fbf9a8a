//! Translates a policy to bubblewrap's arguments. The sandbox's root is empty, and each rule is a mount on it.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use threadbound_core::config::NetworkMode;
use threadbound_core::sandbox::{Access, Policy};

use super::kernel;
use super::spec::SandboxSpec;

/// Root keeps its access to files that other users own. No capability here overrides a read-only mount. A nested
/// sandbox needs the last one to map uid 0.
const ROOT_CAPABILITIES: [&str; 4] = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_SETFCAP"];
/// A read-only view of [`Policy::shared_git_directory`].
const SHARED_GIT_MOUNT: &str = "/.threadbound-git";
/// Git follows this many symlinks to find the file that it locks.
const GIT_LOCK_LINK_DEPTH: usize = 5;

#[derive(Default)]
struct Arguments(Vec<OsString>);

impl Arguments {
    fn push(&mut self, option: &str, values: &[&Path]) {
        self.0.push(option.into());
        self.0.extend(values.iter().map(OsString::from));
    }
}

pub(super) fn build_arguments(spec: &SandboxSpec, policy: &Policy) -> Vec<OsString> {
    let mut arguments = Arguments(["--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"].map(OsString::from).into());
    if !kernel::can_create_namespaces() {
        arguments.push("--unshare-user", &[]);
    }
    if rustix::process::geteuid().is_root() {
        arguments.0.extend(ROOT_CAPABILITIES.iter().flat_map(|name| ["--cap-add", name]).map(OsString::from));
    }
    if spec.request.settings.network == NetworkMode::Allowlist {
        arguments.push("--unshare-net", &[]);
    }
    let root = Path::new("/");
    let mut hidden_directories = Vec::from_iter((policy.get_access(root) == Access::Hidden).then_some(root));
    // The kernel's file systems are mounted on the root, if it is granted, and under every other rule.
    let mut rules = policy.rules.iter().filter(|(path, _)| !is_kernel_mount(path)).peekable();
    if let Some((_, &access)) = rules.next_if(|(path, _)| *path == root).filter(|_| hidden_directories.is_empty()) {
        arguments.push(if access == Access::Write { "--bind" } else { "--ro-bind" }, &[root, root]);
    }
    arguments.push("--proc", &[Path::new("/proc")]);
    arguments.push("--dev", &[Path::new("/dev")]);
    for (path, access) in rules {
        match access {
            Access::Write if path.starts_with("/dev") => arguments.push("--dev-bind", &[path, path]),
            Access::Write => arguments.push("--bind", &[path, path]),
            Access::Read if is_mirrored(policy, path) => mirror_git_directory(&mut arguments, policy, path),
            Access::Read | Access::Connect => arguments.push("--ro-bind", &[path, path]),
            Access::Private => arguments.push("--tmpfs", &[path]),
            Access::Hidden if path.is_dir() => {
                arguments.push("--tmpfs", &[path]);
                hidden_directories.push(path);
            }
            Access::Hidden if path.exists() => arguments.push("--ro-bind", &[Path::new("/dev/null"), path]),
            Access::Hidden => {}
        }
    }
    for (link, target) in policy.links.iter().filter(|(link, _)| !link.starts_with("/dev") && !is_kernel_mount(link)) {
        arguments.push("--symlink", &[target, link]);
    }
    hidden_directories.into_iter().for_each(|directory| arguments.push("--remount-ro", &[directory]));
    arguments.push("--chdir", &[&spec.request.cwd]);
    arguments.0
}

/// Whether the sandbox has its own `path`, which differs from the host's.
pub(super) fn is_kernel_mount(path: &Path) -> bool {
    path.starts_with("/proc") || path == Path::new("/dev")
}

/// Where the host's `path` is mounted in the sandbox.
pub(super) fn get_mount_point<'a>(policy: &Policy, path: &'a Path) -> &'a Path {
    if is_mirrored(policy, path) { Path::new(SHARED_GIT_MOUNT) } else { path }
}

fn is_mirrored(policy: &Policy, path: &Path) -> bool {
    policy.shared_git_directory.as_deref() == Some(path)
        && policy.get_access(path) == Access::Read
        && policy.get_access(Path::new("/")) == Access::Hidden
}

/// Git creates `packed-refs.lock` to delete any ref, even `CHERRY_PICK_HEAD`. If the directory were writable for that, the
/// agent could also add a `commondir` file that redirects the user's own git to other hooks. So it gets a private
/// directory of symlinks to the real entries.
fn mirror_git_directory(arguments: &mut Arguments, policy: &Policy, directory: &Path) {
    let mount = Path::new(SHARED_GIT_MOUNT);
    arguments.push("--ro-bind", &[directory, mount]);
    arguments.push("--tmpfs", &[directory]);
    let existing = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.file_name());
    // Git must fail to create these, since it would lose them with the sandbox.
    let mut names: Vec<OsString> = existing.chain(["shallow", "lfs"].map(OsString::from)).collect();
    names.sort();
    names.dedup();
    for name in names.iter().filter(|name| !name.to_string_lossy().starts_with("packed-refs")) {
        let path = directory.join(name);
        if !policy.rules.keys().any(|rule| rule.starts_with(&path)) {
            arguments.push("--symlink", &[&mount.join(name), &path]);
        } else if !policy.rules.contains_key(&path) {
            arguments.push("--ro-bind", &[&path, &path]);
        }
    }
    // Reads reach the real file, but the lock is taken beside the last link.
    let mut link = directory.join("packed-refs");
    for depth in 1..=GIT_LOCK_LINK_DEPTH {
        let next_link = directory.join(format!("packed-refs-{depth}"));
        arguments.push("--symlink", &[&next_link, &link]);
        link = next_link;
    }
    arguments.push("--symlink", &[&mount.join("packed-refs"), &link]);
    // This fails a rewrite, after which git would delete the loose refs that it believes are packed.
    arguments.push("--dir", &[&link.with_extension("new")]);
}
