//! Builds the command that starts a program in its sandbox.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};
use threadbound_core::sandbox::{Access, Mechanism, Policy};

use super::audit::Baseline;
use super::init::{self, FileId, InitSpec};
use super::spec::SandboxSpec;
use super::{bubblewrap, host, seatbelt, tools_relay};
use crate::os;

/// A symlink to the agent's temporary directory. That is elsewhere, since a socket's path in it must be short.
const TEMPORARY_DIRECTORY_LINK: &str = "tmp";

/// Keep it until `command` is spawned.
pub(crate) struct SandboxCommand {
    pub(crate) command: Command,
    _executable: Option<OwnedFd>,
}

/// `env` is the program's whole environment. Call [`remove_temporary_directory`] with the same `keeper_directory` once its
/// processes have exited. Blocks.
pub(crate) fn build_command(
    spec: &SandboxSpec,
    program: &Path,
    args: &[String],
    env: &BTreeMap<String, String>,
    keeper_directory: &Path,
) -> io::Result<SandboxCommand> {
    let mechanism = spec.support.mechanism;
    let temporary_directory =
        (mechanism != Mechanism::Bubblewrap).then(|| create_temporary_directory(env, keeper_directory));
    let temporary_directory = temporary_directory.transpose()?;
    let git_config = host::read_git_config(&spec.request.cwd, env);
    let mut policy =
        host::compute_host_policy(spec, env, temporary_directory.as_deref(), &git_config).map_err(io::Error::other)?;
    create_placeholders(&mut policy)?;
    Baseline::capture(&policy).save(keeper_directory)?;
    // The gateway deletes this directory once it has been unused for long.
    let _ =
        File::open(&spec.request.gateway.attachments_directory).and_then(|file| file.set_modified(SystemTime::now()));
    let mut init_spec = InitSpec {
        support: spec.support,
        rules: BTreeMap::new(),
        mounts: BTreeMap::new(),
        cache_files: std::mem::take(&mut policy.cache_files),
        executable_descriptor: None,
    };
    let mut executable = None;
    let mut command = match mechanism {
        Mechanism::Bubblewrap => {
            init_spec.mounts = identify_mounts(&policy)?;
            let bwrap =
                host::find_system_program("bwrap").ok_or_else(|| io::Error::other("`bwrap` is not installed"))?;
            let mut init_program = std::env::current_exe()?;
            // After an upgrade, this version's file has no path.
            if !init_program.exists() {
                let descriptor = rustix::fs::open(os::get_current_exe()?, OFlags::RDONLY, Mode::empty())?;
                init_program = format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into();
                init_spec.executable_descriptor = Some(executable.insert(descriptor).as_raw_fd());
            }
            let mut command = Command::new(bwrap);
            command.args(bubblewrap::build_arguments(spec, &policy)).arg("--").arg(init_program);
            command
        }
        Mechanism::Landlock => {
            init_spec.rules = std::mem::take(&mut policy.rules);
            Command::new(os::get_current_exe()?)
        }
        Mechanism::Seatbelt => {
            let mut command = Command::new(seatbelt::PROGRAM);
            let profile = seatbelt::build_profile(&policy) + &seatbelt::build_marker_rules(keeper_directory);
            command.arg("-p").arg(profile).arg(os::get_current_exe()?);
            command
        }
    };
    let tools_socket = &spec.request.gateway.tools_socket;
    if let Some(directory) = temporary_directory.filter(|_| spec.support.blocks_unix_sockets() && tools_socket.exists())
    {
        tools_relay::start_relay(tools_socket, &directory)?;
    }
    command.arg(init::SUBCOMMAND).arg(program).args(args).env_clear().envs(env).envs(&policy.env);
    command.env(init::SPEC_VARIABLE, serde_json::to_string(&init_spec)?);
    Ok(SandboxCommand { command, _executable: executable })
}

fn create_temporary_directory(env: &BTreeMap<String, String>, keeper_directory: &Path) -> io::Result<PathBuf> {
    let parent = env.get("TMPDIR").map(Path::new).filter(|parent| parent.is_absolute() && parent.is_dir());
    let mut builder = tempfile::Builder::new();
    let directory = builder.prefix("tb-").permissions(Permissions::from_mode(0o700));
    let directory = directory.tempdir_in(parent.unwrap_or(Path::new("/tmp")))?;
    symlink(directory.path(), keeper_directory.join(TEMPORARY_DIRECTORY_LINK))?;
    Ok(directory.keep())
}

pub(crate) fn remove_temporary_directory(keeper_directory: &Path) {
    if let Ok(directory) = fs::read_link(keeper_directory.join(TEMPORARY_DIRECTORY_LINK))
        && let Err(error) = fs::remove_dir_all(&directory)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(directory = %directory.display(), %error, "an agent's temporary directory cannot be deleted");
    }
}

/// Drops the rule of a path that this user may not create, since the agent may not either.
fn create_placeholders(policy: &mut Policy) -> io::Result<()> {
    for (path, text) in &policy.placeholders {
        let result = match text {
            None => DirBuilder::new().recursive(true).mode(0o700).create(path),
            Some(text) => {
                let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
                file.and_then(|mut file| file.write_all(text.as_bytes()))
            }
        };
        let Err(error) = result else { continue };
        match error.kind() {
            io::ErrorKind::AlreadyExists => {}
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::NotFound => {
                policy.rules.retain(|rule, _| !rule.starts_with(path));
            }
            kind => return Err(io::Error::new(kind, format!("{} cannot be created: {error}", path.display()))),
        }
    }
    Ok(())
}

fn identify_mounts(policy: &Policy) -> io::Result<BTreeMap<PathBuf, FileId>> {
    let paths = policy.rules.iter().filter(|(_, access)| **access >= Access::Connect).map(|(path, _)| path);
    let paths = paths.filter(|path| !bubblewrap::is_kernel_mount(path));
    paths.map(|path| Ok((bubblewrap::get_mount_point(policy, path).into(), FileId::read(path)?))).collect()
}
