//! One incarnation's private directory, and the records in it. Records are written atomically.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::connection::ExitInfo;
use crate::os::socket::SocketPath;
use crate::sandbox::SandboxSpec;

/// The environment variable that marks every process that a keeper starts. Its value is the path of the keeper's
/// directory.
pub(super) const ENV_MARKER: &str = "THREADBOUND_KEEPER";

#[derive(Clone, Debug)]
pub(super) struct KeeperDir(pub PathBuf);

pub(super) trait Record: Serialize + DeserializeOwned {
    const FILE_NAME: &str;
}

/// What a keeper must run. Both the keeper and a process that cancels the launch delete this file, and only one can
/// succeed.
#[derive(Serialize, Deserialize)]
pub(super) struct LaunchSpec {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub grace: Duration,
    pub stop_timeout: Duration,
    pub sandbox: Option<SandboxSpec>,
}

impl Record for LaunchSpec {
    const FILE_NAME: &str = "orders.json";
}

/// Written by a keeper after its process tree has exited and all output is spooled.
#[derive(Serialize, Deserialize)]
pub(super) struct ExitRecord {
    pub exit: ExitInfo,
    #[serde(rename = "taken")]
    pub last_accepted_frame: u64,
    /// The total size of the agent's output, in bytes. A shorter spool is truncated.
    #[serde(rename = "length")]
    pub output_length: u64,
    /// Whether the agent wrote a NUL. If not, one in the spool is a hole left by a power cut.
    pub wrote_nul: bool,
}

impl ExitRecord {
    pub(super) fn spawn_failed(reason: String) -> Self {
        Self { exit: ExitInfo::spawn_failed(reason), last_accepted_frame: 0, output_length: 0, wrote_nul: false }
    }
}

impl Record for ExitRecord {
    const FILE_NAME: &str = "exit.json";
}

impl KeeperDir {
    pub(super) fn socket_path(&self) -> io::Result<SocketPath> {
        SocketPath::new(&self.0.join("socket"))
    }

    pub(super) fn segment_path(&self, index: u64) -> PathBuf {
        self.0.join(format!("output-{index}"))
    }

    /// The directory that contains the directories of all of this gateway's keepers.
    pub(super) fn parent_dir(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }

    pub(super) fn has_record<R: Record>(&self) -> bool {
        self.0.join(R::FILE_NAME).exists()
    }

    pub(super) fn read_record<R: Record>(&self) -> io::Result<R> {
        Ok(serde_json::from_slice(&fs::read(self.0.join(R::FILE_NAME))?)?)
    }

    pub(super) fn write_record<R: Record>(&self, record: &R) -> io::Result<()> {
        let path = self.0.join(R::FILE_NAME);
        let temporary_path = path.with_extension("draft");
        fs::write(&temporary_path, serde_json::to_vec(record)?)?;
        fs::rename(temporary_path, path)
    }

    pub(super) fn remove_record<R: Record>(&self) -> io::Result<()> {
        fs::remove_file(self.0.join(R::FILE_NAME))
    }
}
