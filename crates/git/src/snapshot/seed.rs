//! Derives a manifest from a git index, so that a session's first snapshot need not read every file.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use threadbound_core::error::UserError;
use threadbound_core::time::Timestamp;

use super::manifest::{Entries, Entry, FileStat, Manifest, SECOND, to_nanoseconds};
use super::store::{INITIAL_INDEX, SnapshotStore};
use crate::paths::{append_suffix, copy_index, is_safe_path, list_directory, map_io_error, split_once, split_records};
use crate::runner::Runner;

/// `ls-files --debug` prints this many lines of cached file metadata after each path.
const STAT_LINE_COUNT: usize = 5;

/// Does nothing if a copy exists.
pub(crate) fn save_initial_index(runner: &Runner, index: &Path) -> Result<(), UserError> {
    let destination = runner.directory.join(INITIAL_INDEX);
    let temporary_path = append_suffix(&destination, ".tmp");
    let copy = || copy_index(index, &temporary_path).and_then(|()| fs::rename(&temporary_path, &destination));
    if destination.exists() { Ok(()) } else { copy().map_err(map_io_error(&destination)) }
}

impl SnapshotStore<'_> {
    /// The files as git had them at `time`. The store holds every object that the result names.
    pub(super) fn build_seed(&self, time: Timestamp) -> Result<Manifest, UserError> {
        let initial_index = Some(self.repository.runner.directory.join(INITIAL_INDEX)).filter(|path| path.exists());
        let index = initial_index.clone().unwrap_or_else(|| self.repository.git_directory.join("index"));
        let list = self.git_in_repository(&["ls-files", "-z", "--stage", "--debug"]).env("GIT_INDEX_FILE", &index);
        // Without a seed, the first snapshot reads every file.
        let mut files = parse_index(&list.read_bytes().unwrap_or_default());
        let index_stat = index.metadata().ok().map(|metadata| FileStat::from_metadata(&metadata));

        // An index that was written since `time` may hold the agent's work.
        if initial_index.is_none() && index_stat.is_some_and(|stat| stat.changed_at >= to_nanoseconds(time)) {
            // The reflog counts whole seconds. The lookup fails if HEAD has none.
            let revision = format!("HEAD@{{{}}}^{{tree}}", time.millis() / 1000 - 1);
            if let Ok(Some(tree)) = self.repository.resolve_revision(&revision) {
                let mut committed_files = self.list_tree(&tree)?;
                for (path, entry) in &mut committed_files {
                    entry.stat = files.get(path).filter(|file| file.object == entry.object).and_then(|file| file.stat);
                }
                files = committed_files;
            }
        }
        self.discard_converted_stats(&mut files, initial_index.is_some())?;
        self.import_blobs(&files)?;
        let mut manifest = Manifest::from_files(files);
        manifest.header.scanned_at = index_stat.map_or(0, |stat| stat.modified_at);
        Ok(manifest)
    }

    pub(super) fn list_tree(&self, tree: &str) -> Result<Entries, UserError> {
        let output = self.repository.share_objects(self.git(&["ls-tree", "-r", "-z", tree])).read_bytes()?;
        let parse_record = |record| {
            let (fields, path) = split_once(record, b'\t').filter(|(_, path)| is_safe_path(path))?;
            let mut fields = str::from_utf8(fields).ok()?.split(' ');
            Some((path.to_vec(), Entry::from_git_mode(fields.next()?, fields.nth(1)?)?))
        };
        Ok(split_records(&output).filter_map(parse_record).collect())
    }

    /// After a filter or a change of line endings, a blob is not the file's bytes. Also drops files with no blob.
    fn discard_converted_stats(&self, files: &mut Entries, is_isolated_checkout: bool) -> Result<(), UserError> {
        let paths: Vec<u8> = files.keys().flat_map(|path| path.iter().copied().chain([0])).collect();
        let query = self.git_in_repository(&["check-attr", "-z", "--stdin", "filter", "working-tree-encoding"]);
        let attributes = query.env("GIT_INDEX_FILE", self.directory.join("index")).input(paths).read_bytes()?;
        let fields: Vec<_> = attributes.split(|&byte| byte == 0).collect();
        let is_conversion = |fields: &&[&[u8]]| match fields {
            [_, _, b"unspecified"] => false,
            [_, b"filter", driver] if is_isolated_checkout => self.repository.has_operator_filter(driver),
            _ => true,
        };
        let converted_paths: HashSet<_> =
            fields.chunks_exact(3).filter(is_conversion).map(|fields| fields[0]).collect();

        let query = self.git(&["cat-file", "--batch-check=%(objectsize)", "--buffer"]);
        let sizes = self.repository.share_objects(query).input(join_objects(files)).read_text()?;
        let mut sizes = sizes.lines().map(|line| line.parse::<u64>().ok());
        files.retain(|path, entry| {
            let size = sizes.next().flatten();
            entry.stat.take_if(|stat| Some(stat.size) != size || converted_paths.contains(&path[..]));
            size.is_some()
        });
        Ok(())
    }

    /// Hard links to the repository's packs take no space, and outlast its garbage collection. Whatever they do not
    /// supply, as on another file system, is copied.
    fn import_blobs(&self, files: &Entries) -> Result<(), UserError> {
        let destination = self.directory.join("objects/pack");
        let link = |path: &Path| fs::hard_link(path, destination.join(path.file_name().unwrap_or_default()));
        for path in list_directory(&self.repository.common_directory.join("objects/pack")).map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "idx") {
                let _ = link(&path.with_extension("pack")).and_then(|()| link(&path));
            }
        }
        let query = self.git(&["cat-file", "--batch-check=%(objectname)", "--buffer"]);
        let output = query.input(join_objects(files)).read_text()?;
        let missing_objects: Vec<_> = output.lines().filter_map(|line| line.strip_suffix(" missing")).collect();
        self.copy_objects(&missing_objects, "--non-empty")
    }
}

fn join_objects(files: &Entries) -> String {
    files.values().filter_map(|entry| entry.object.as_deref()).flat_map(|object| [object, "\n"]).collect()
}

/// Parses `ls-files -z --stage --debug`. An entry whose metadata has an unknown format gets no `stat`.
fn parse_index(mut output: &[u8]) -> Entries {
    let mut files = Vec::new();
    while let Some((record, rest)) = split_once(output, 0) {
        let stat_lines = rest.split_inclusive(|&byte| byte == b'\n').take(STAT_LINE_COUNT);
        let stat_length = stat_lines.take_while(|line| line.starts_with(b" ")).map(<[u8]>::len).sum();
        let stat = parse_stat(&rest[..stat_length]);
        output = &rest[stat_length..];
        let Some((fields, path)) = split_once(record, b'\t').filter(|(_, path)| is_safe_path(path)) else { continue };
        if let [mode, object, "0"] = String::from_utf8_lossy(fields).split(' ').collect::<Vec<_>>()[..] {
            files.extend(Entry::from_git_mode(mode, object).map(|entry| (path.to_vec(), Entry { stat, ..entry })));
        }
    }
    files.into_iter().collect()
}

fn parse_stat(text: &[u8]) -> Option<FileStat> {
    let words: Vec<_> = str::from_utf8(text).ok()?.split_ascii_whitespace().collect();
    let get_field = |name| words.chunks_exact(2).find(|pair| pair[0] == name).map(|pair| pair[1]);
    let get_time = |name| {
        let (seconds, nanoseconds) = get_field(name)?.split_once(':')?;
        Some(i64::from(seconds.parse::<u32>().ok()?) * SECOND + i64::from(nanoseconds.parse::<u32>().ok()?))
    };
    Some(FileStat {
        size: get_field("size:")?.parse().ok()?,
        inode: get_field("ino:")?.parse().ok()?,
        changed_at: get_time("ctime:")?,
        modified_at: get_time("mtime:")?,
        created_at: None,
    })
}
