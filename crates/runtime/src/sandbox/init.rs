//! The first program that runs in a sandbox. It completes the restrictions, and replaces itself with the agent.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

use serde::{Deserialize, Serialize};
use threadbound_core::sandbox::Access;

use super::kernel;
use super::spec::Support;
use crate::os;

/// The first argument. The agent's program and its arguments follow.
pub(super) const SUBCOMMAND: &str = "sandbox-init";
/// Holds an [`InitSpec`] as JSON.
pub(super) const SPEC_VARIABLE: &str = "THREADBOUND_SANDBOX_INIT";
/// As for a shell that cannot execute a command.
const FAILURE_EXIT_CODE: i32 = 126;

#[derive(Serialize, Deserialize)]
pub(super) struct InitSpec {
    pub support: Support,
    /// The rules that Landlock must enforce.
    pub rules: BTreeMap<PathBuf, Access>,
    /// What each mount must be. Bubblewrap follows symlinks, which a running agent can swap in at any time.
    pub mounts: BTreeMap<PathBuf, FileId>,
    pub cache_files: BTreeMap<PathBuf, String>,
    /// The descriptor that this program was executed from. It leads outside the sandbox.
    pub executable_descriptor: Option<RawFd>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let metadata = File::from(kernel::open_exact_path(path)?).metadata()?;
        Ok(Self { device: metadata.dev(), inode: metadata.ino() })
    }
}

pub(crate) fn run_if_asked() {
    let mut args = env::args_os().skip(1);
    if args.next().is_some_and(|first| first == SUBCOMMAND)
        && let Some((program, spec)) = args.next().zip(env::var(SPEC_VARIABLE).ok())
    {
        match apply_spec(&spec) {
            Ok(()) => {
                let error = Command::new(&program).args(args).env_remove(SPEC_VARIABLE).exec();
                eprintln!(
                    "`{}` cannot be run in the sandbox: {error}. If it or its interpreter is installed outside PATH, add \
                     that directory to `acp.sandbox.readPaths`.",
                    program.display()
                );
            }
            Err(error) => eprintln!("The sandbox cannot be set up: {error}."),
        }
        process::exit(FAILURE_EXIT_CODE);
    }
}

fn apply_spec(spec: &str) -> io::Result<()> {
    let spec: InitSpec = serde_json::from_str(spec)?;
    if let Some(descriptor) = spec.executable_descriptor {
        os::close_inherited_descriptor(descriptor);
    }
    for (path, expected) in &spec.mounts {
        if FileId::read(path)? != *expected {
            return Err(io::Error::other(format!("{} was replaced while the agent was starting", path.display())));
        }
    }
    kernel::restrict_self(spec.support, &spec.rules)?;
    for (path, text) in &spec.cache_files {
        // An agent that damages its project's cache must not keep the next one from starting.
        if let Err(error) = replace_file(path, text) {
            eprintln!("The sandbox cannot write {}: {error}.", path.display());
        }
    }
    Ok(())
}

/// Atomic, since the project's other sessions may be reading it.
fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
