//! A private git directory that shares a repository's objects, for commands that use the network.

use std::fs;
use std::path::PathBuf;

use threadbound_core::error::UserError;

use crate::paths::{map_io_error, remove_recursively};
use crate::repository::Repository;
use crate::runner::GitCommand;

/// The private git directory lacks most refs, so a garbage collection in it would delete the user's objects.
const NETWORK_CONFIG: [(&str, &str); 5] = [
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("fetch.writecommitgraph", "false"),
    ("http.lowspeedlimit", "1"),
    ("http.lowspeedtime", "30"),
];

/// An HTTP `Authorization` header for the URLs that start with `url_prefix`.
#[derive(Clone)]
pub struct RemoteCredentials {
    pub url_prefix: String,
    pub authorization: String,
}

pub(crate) struct RemoteConnection<'a> {
    pub repository: &'a Repository<'a>,
    credentials: Option<&'a RemoteCredentials>,
    git_directory: PathBuf,
}

impl<'a> RemoteConnection<'a> {
    /// Copies the branches, so that a fetch transfers only what the repository lacks.
    pub(crate) fn open(
        repository: &'a Repository<'a>,
        credentials: Option<&'a RemoteCredentials>,
    ) -> Result<Self, UserError> {
        let git_directory = repository.runner.directory.join("remote");
        repository.init_git_directory(&git_directory, "ref: refs/heads/none")?;
        let query = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes"];
        let refs = repository.git(&query).read_bytes()?;
        fs::write(git_directory.join("packed-refs"), refs).map_err(map_io_error(&git_directory))?;
        let shallow_file = repository.common_directory.join("shallow");
        if shallow_file.is_file() {
            fs::copy(&shallow_file, git_directory.join("shallow")).map_err(map_io_error(&shallow_file))?;
        }
        Ok(Self { repository, credentials, git_directory })
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> GitCommand<'a> {
        let command = self.repository.git_with_directory(&self.git_directory, arguments);
        allow_network(self.repository, command, self.credentials)
    }
}

impl Drop for RemoteConnection<'_> {
    fn drop(&mut self) {
        let _ = remove_recursively(&self.git_directory);
    }
}

/// `command` must not read the config of `repository`. What it downloads is added to that repository's objects.
pub(crate) fn allow_network<'a>(
    repository: &Repository,
    command: GitCommand<'a>,
    credentials: Option<&RemoteCredentials>,
) -> GitCommand<'a> {
    let entries = repository.list_config().filter(|entry| {
        let has_key = |prefix: &[u8], suffix: &[u8]| entry.key.starts_with(prefix) && entry.key.ends_with(suffix);
        // A conditional include of the operator's applies in the repository, but not in a private git directory.
        let is_authentication = has_key(b"credential.", b"") || entry.key == b"core.sshcommand";
        (is_authentication && entry.is_operator)
            || has_key(b"url.", b".insteadof")
            || has_key(b"remote.", b".promisor")
            || has_key(b"remote.", b".partialclonefilter")
    });
    let entries: Vec<_> = entries.map(|entry| (entry.key, entry.value)).collect();
    let header = credentials.map(|RemoteCredentials { url_prefix, authorization }| {
        (format!("http.{url_prefix}.extraheader"), format!("Authorization: {authorization}"))
    });
    let command = command.config(&entries).config(&NETWORK_CONFIG).config(header.as_slice());
    command.with_network().env("GIT_OBJECT_DIRECTORY", repository.common_directory.join("objects"))
}
