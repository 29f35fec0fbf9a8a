//! Supports Unix sockets in directories of any depth, although a socket address holds only about 100 bytes.

use std::io;
use std::path::{Path, PathBuf};

use crate::os::DirectoryAlias;

/// The longest address that both Linux and macOS accept.
const MAX_ADDRESS_BYTES: usize = 103;

/// A path for binding or connecting a socket. It is valid in this process until this value is dropped.
#[derive(Debug)]
pub struct SocketPath {
    address: PathBuf,
    _alias: Option<DirectoryAlias>,
}

impl SocketPath {
    pub fn new(path: &Path) -> io::Result<Self> {
        match (path.parent(), path.file_name()) {
            (Some(directory), Some(name)) if path.as_os_str().len() > MAX_ADDRESS_BYTES => {
                let alias = DirectoryAlias::new(directory)?;
                Ok(Self { address: alias.path().join(name), _alias: Some(alias) })
            }
            _ => Ok(Self { address: path.to_owned(), _alias: None }),
        }
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.address
    }
}
