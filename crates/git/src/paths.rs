//! Relative paths as git lists them, and file operations that never follow a symlink out of a checkout.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use threadbound_core::error::{Code, UserError};

/// Relative to a checkout's root, with `/` separators. In byte order a directory sorts before its contents.
pub(super) type RelativePath = Vec<u8>;

pub(super) fn to_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(super) fn format_path(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}

pub(super) fn join_name(directory: &[u8], name: &OsStr) -> RelativePath {
    if directory.is_empty() { name.as_bytes().to_vec() } else { [directory, b"/", name.as_bytes()].concat() }
}

/// Nearest first, without `path` itself and without the root.
pub(super) fn list_ancestors(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (0..path.len()).rev().filter(|&index| path[index] == b'/').map(|index| &path[..index])
}

/// `false` for a path that leads out of a checkout, or into a `.git`.
pub(super) fn is_safe_path(path: &[u8]) -> bool {
    let is_safe = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.eq_ignore_ascii_case(b".git");
    path.split(|&byte| byte == b'/').all(is_safe)
}

/// The records of `-z` output.
pub(super) fn split_records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

pub(super) fn split_once(record: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let index = record.iter().position(|&byte| byte == separator)?;
    Some((&record[..index], &record[index + 1..]))
}

/// The longest prefix of `path` that exists under `root`, without following symlinks. It is empty for `root` itself.
pub(super) fn find_existing_prefix<'a>(root: &Path, path: &'a [u8]) -> Option<(&'a [u8], Metadata)> {
    let mut found = (&path[..0], fs::metadata(root).ok()?);
    for prefix in list_ancestors(path).rev().chain([path]) {
        match fs::symlink_metadata(root.join(to_path(prefix))) {
            Ok(metadata) if found.1.is_dir() => found = (prefix, metadata),
            _ => break,
        }
    }
    Some(found)
}

/// `None` also if an ancestor of `path` is a symlink.
pub(super) fn read_metadata(root: &Path, path: &[u8]) -> Option<Metadata> {
    find_existing_prefix(root, path).filter(|(prefix, _)| *prefix == path).map(|(_, metadata)| metadata)
}

/// The readable entries of `directory`, or none if it cannot be read.
pub(super) fn list_directory(directory: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}

/// Escapes every byte except lowercase letters, digits and `-`, so the result is also a valid ref name component.
pub(super) fn encode_file_name(name: &str) -> String {
    let encode_byte = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'-' => char::from(byte).to_string(),
        _ => format!("_{byte:02x}"),
    };
    name.bytes().map(encode_byte).collect()
}

pub(super) fn decode_file_name(name: &str) -> Option<String> {
    let mut parts = name.split('_');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok().filter(|decoded| encode_file_name(decoded) == name)
}

/// `path` with `suffix` appended to its last component.
pub(super) fn append_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(super) fn create_private_directory(path: &Path) -> Result<(), UserError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(map_io_error(path))
}

/// After a crash or a power cut, `path` has its previous content or all of `content`.
pub(super) fn write_atomically(path: &Path, content: &[u8]) -> Result<(), UserError> {
    let temporary_path = append_suffix(path, ".tmp");
    let write = || {
        let mut file = File::create(&temporary_path)?;
        file.write_all(content)?;
        file.sync_data()?;
        fs::rename(&temporary_path, path)
    };
    write().map_err(map_io_error(path))
}

/// Keeps the modification time, since git trusts only the entries that are older than their index.
pub(super) fn copy_index(source: &Path, target: &Path) -> io::Result<()> {
    let (mut source, mut target) = (File::open(source)?, File::create(target)?);
    io::copy(&mut source, &mut target)?;
    target.set_modified(source.metadata()?.modified()?)
}

pub(super) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), UserError> {
    write_atomically(path, &serde_json::to_vec(value).expect("the value has only string keys"))
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Removes a file, a symlink or a whole directory. A missing `path` is not an error.
pub(super) fn remove_recursively(path: &Path) -> Result<(), UserError> {
    let remove = |metadata: Metadata| if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match path.symlink_metadata().and_then(remove) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(map_io_error(path)(error)),
        _ => Ok(()),
    }
}

pub(super) fn map_io_error(path: &Path) -> impl Fn(io::Error) -> UserError {
    move |error| {
        let cause = format!("Cannot access {}: {error}.", path.display());
        UserError::new(
            Code::BackendUnavailable,
            cause,
            "Check its permissions and the free disk space, then try again.",
        )
    }
}

/// Whether `predicate` holds for any path under `root`. Symlinks are not followed.
pub(super) fn has_matching_descendant(root: &Path, predicate: impl Fn(&Path, &Metadata) -> bool) -> bool {
    let mut directories =
        Vec::from_iter(root.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()).then(|| root.to_owned()));
    while let Some(directory) = directories.pop() {
        for child in list_directory(&directory) {
            let (path, Ok(metadata)) = (child.path(), child.metadata()) else { continue };
            if predicate(&path, &metadata) {
                return true;
            }
            directories.extend(metadata.is_dir().then_some(path));
        }
    }
    false
}
