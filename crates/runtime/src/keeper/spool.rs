//! The agent's output on disk, in numbered fixed-size segments that are deleted once acknowledged. Nothing is synced:
//! the page cache outlives every process, and truncation by a power cut is detected on reading.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use super::keeper_dir::KeeperDir;
use super::wire::CHUNK_BYTES;

const SEGMENT_BYTES: u64 = 1 << 20;
/// With this much output unacknowledged, the keeper stops reading the agent's stdout.
const MAX_UNACKED_BYTES: u64 = 64 << 20;

/// A position in the spool, and the file that it falls in.
pub(super) struct Cursor {
    keeper_dir: KeeperDir,
    position: u64,
    file: Option<File>,
}

impl Cursor {
    pub(super) fn new(keeper_dir: KeeperDir, position: u64) -> Self {
        Self { keeper_dir, position, file: None }
    }

    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// Returns the next bytes before `end`. The result is empty at the end of the spool, or where it is truncated.
    pub(super) fn read(&mut self, end: u64) -> Vec<u8> {
        let mut bytes = vec![0; end.saturating_sub(self.position).min(CHUNK_BYTES as u64) as usize];
        let count =
            self.transfer_and_advance(File::options().read(true), |file, offset, _| file.read_at(&mut bytes, offset));
        bytes.truncate(count.unwrap_or(0));
        bytes
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.transfer_and_advance(File::options().write(true).create(true), |file, offset, remaining_bytes| {
            file.write_at(&bytes[..bytes.len().min(remaining_bytes)], offset)
        })
    }

    fn transfer_and_advance(
        &mut self,
        options: &fs::OpenOptions,
        transfer: impl FnOnce(&File, u64, usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let file = match self.file.take() {
            Some(file) => file,
            None => options.open(self.keeper_dir.segment_path(self.position / SEGMENT_BYTES))?,
        };
        let offset = self.position % SEGMENT_BYTES;
        let count = transfer(&file, offset, (SEGMENT_BYTES - offset) as usize)? as u64;
        self.position += count;
        self.file = (offset + count < SEGMENT_BYTES).then_some(file);
        Ok(count as usize)
    }
}

/// The writing end.
pub(super) struct Spool {
    end: Cursor,
    /// Output that could not be written, because the disk is full.
    unwritten: Vec<u8>,
    /// The furthest that a gateway is known to have read.
    read_position: u64,
    first_segment: u64,
    wrote_nul: bool,
}

impl Spool {
    pub(super) fn new(keeper_dir: KeeperDir) -> Self {
        Self {
            end: Cursor::new(keeper_dir, 0),
            unwritten: Vec::new(),
            read_position: 0,
            first_segment: 0,
            wrote_nul: false,
        }
    }

    /// The number of bytes written to disk.
    pub(super) fn end_position(&self) -> u64 {
        self.end.position
    }

    pub(super) fn unwritten_bytes(&self) -> u64 {
        self.unwritten.len() as u64
    }

    pub(super) fn wrote_nul(&self) -> bool {
        self.wrote_nul
    }

    pub(super) fn has_capacity(&self) -> bool {
        self.unwritten.is_empty() && self.end_position() - self.read_position < MAX_UNACKED_BYTES
    }

    pub(super) fn append(&mut self, bytes: &[u8]) {
        self.wrote_nul |= bytes.contains(&0);
        self.unwritten.extend_from_slice(bytes);
        self.flush();
    }

    /// Writes buffered output until a write fails.
    pub(super) fn flush(&mut self) {
        while !self.unwritten.is_empty() {
            let Ok(count @ 1..) = self.end.write(&self.unwritten) else { return };
            self.unwritten.drain(..count);
        }
    }

    /// Output before a gateway's starting point no longer counts against the limit: its `Ack` may have been lost.
    pub(super) fn advance_read_position(&mut self, position: u64) {
        self.read_position = self.read_position.max(position.min(self.end_position()));
    }

    pub(super) fn free_up_to(&mut self, position: u64) {
        self.advance_read_position(position);
        while self.first_segment < position.min(self.end_position()) / SEGMENT_BYTES {
            // A segment that cannot be deleted now is deleted with the directory.
            let _ = fs::remove_file(self.end.keeper_dir.segment_path(self.first_segment));
            self.first_segment += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn create_spool() -> (tempfile::TempDir, KeeperDir, Spool) {
        let directory = tempfile::tempdir().unwrap();
        let keeper_dir = KeeperDir(directory.path().to_owned());
        (directory, keeper_dir.clone(), Spool::new(keeper_dir))
    }

    fn read_range(keeper_dir: &KeeperDir, start: u64, end: u64) -> Vec<u8> {
        let mut cursor = Cursor::new(keeper_dir.clone(), start);
        std::iter::repeat_with(|| cursor.read(end)).take_while(|bytes| !bytes.is_empty()).collect::<Vec<_>>().concat()
    }

    /// Lengths that often end on a segment boundary, or one byte to either side.
    fn arbitrary_length() -> impl Strategy<Value = u64> {
        prop_oneof![0..3u64, SEGMENT_BYTES - 1..SEGMENT_BYTES + 2, 0..SEGMENT_BYTES]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 24, ..Default::default() })]

        #[test]
        fn unacknowledged_output_is_readable_and_the_rest_is_freed(steps in vec((arbitrary_length(), arbitrary_length()), 1..6)) {
            let (_directory, keeper_dir, mut spool) = create_spool();
            let stream = (0..=250).collect::<Vec<u8>>().repeat(6 * SEGMENT_BYTES as usize / 250);
            let (mut end, mut acknowledged) = (0, 0);
            for (written, advance) in steps {
                spool.append(&stream[end as usize..(end + written) as usize]);
                end += written;
                // A gateway may acknowledge a position past the end.
                spool.free_up_to(acknowledged + advance);
                acknowledged = end.min(acknowledged + advance);
                prop_assert!(read_range(&keeper_dir, acknowledged, spool.end_position()) == stream[acknowledged as usize..end as usize]);
                let file_count = fs::read_dir(&keeper_dir.0).unwrap().count() as u64;
                prop_assert_eq!(file_count, end.div_ceil(SEGMENT_BYTES) - acknowledged / SEGMENT_BYTES);
            }
        }

        #[test]
        fn reading_stops_where_the_spool_is_truncated(truncated_length in 0..SEGMENT_BYTES) {
            let (_directory, keeper_dir, mut spool) = create_spool();
            spool.append(&vec![1; SEGMENT_BYTES as usize + 9]);
            File::options().write(true).open(keeper_dir.segment_path(0)).unwrap().set_len(truncated_length).unwrap();
            prop_assert_eq!(read_range(&keeper_dir, 0, spool.end_position()).len() as u64, truncated_length);
        }
    }

    #[test]
    fn output_is_buffered_until_the_disk_write_succeeds() {
        let (_directory, keeper_dir, mut spool) = create_spool();
        fs::create_dir(keeper_dir.segment_path(0)).unwrap();
        spool.append(b"kept");
        assert_eq!((spool.end_position(), spool.has_capacity()), (0, false));
        fs::remove_dir(keeper_dir.segment_path(0)).unwrap();
        spool.flush();
        assert_eq!((read_range(&keeper_dir, 0, spool.end_position()), spool.has_capacity()), (b"kept".to_vec(), true));
    }
}
