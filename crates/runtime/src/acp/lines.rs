//! Splits a stream into lines in bounded memory, and tracks the position from which a new reader can resume.

use serde::{Deserialize, Serialize};

pub(crate) const MAX_LINE_BYTES: usize = 16 << 20;
/// The prefix that is kept of an overlong line, to identify its message.
const HEAD_BYTES: usize = 1024;

/// A position from which a new reader can continue.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// On a line end, or inside a line that is being skipped.
    #[serde(rename = "position")]
    pub(crate) position: u64,
    #[serde(rename = "skipping")]
    is_skipping: bool,
}

pub(crate) struct LineBuffer {
    /// Where `partial` starts.
    checkpoint: Checkpoint,
    partial: Vec<u8>,
}

/// A line, the head of an overlong line, or (if `bytes` is empty) a skipped continuation of an overlong line.
pub(crate) struct Segment {
    pub(crate) bytes: Vec<u8>,
    is_truncated: bool,
    pub(crate) end: Checkpoint,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Line<'a> {
    Complete(&'a [u8]),
    /// The start of a line that is over the limit.
    TooLong(&'a [u8]),
}

impl Segment {
    pub(crate) fn as_line(&self) -> Option<Line<'_>> {
        let line = if self.is_truncated { Line::TooLong(&self.bytes) } else { Line::Complete(&self.bytes) };
        (!self.bytes.is_empty()).then_some(line)
    }
}

impl LineBuffer {
    pub(crate) fn new(start: Checkpoint) -> Self {
        Self { checkpoint: start, partial: Vec::new() }
    }

    pub(crate) fn push(&mut self, bytes: &[u8], max_line_bytes: usize) -> Vec<Segment> {
        let mut segments = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let (ends_line, length) = (piece.ends_with(b"\n"), self.partial.len() + piece.len());
            let is_truncated = self.checkpoint.is_skipping || length > max_line_bytes;
            if !is_truncated {
                self.partial.extend_from_slice(piece);
                if !ends_line {
                    break;
                }
            }
            let mut bytes = std::mem::take(&mut self.partial);
            if is_truncated && !self.checkpoint.is_skipping {
                bytes = bytes.iter().chain(piece).take(HEAD_BYTES.min(max_line_bytes)).copied().collect();
            }
            self.checkpoint =
                Checkpoint { position: self.checkpoint.position + length as u64, is_skipping: !ends_line };
            segments.push(Segment { bytes, is_truncated, end: self.checkpoint });
        }
        segments
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TEST_MAX_LINE_BYTES: usize = 12;

    fn to_owned_line(line: Line) -> (bool, Vec<u8>) {
        match line {
            Line::Complete(line) => (true, line.to_vec()),
            Line::TooLong(head) => (false, head.to_vec()),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_line_is_read_once_for_any_chunking_and_reader_restarts(
            lines in prop::collection::vec("[a-z]{0,20}\n", 0..12),
            chunks in prop::collection::vec((1..30usize, any::<bool>()), 1..12),
        ) {
            let stream = lines.concat().into_bytes();
            let (mut reader, mut actual, mut offset) = (LineBuffer::new(Checkpoint::default()), Vec::new(), 0);
            for (length, crash) in chunks {
                let end = stream.len().min(offset + length);
                actual.extend(reader.push(&stream[offset..end], TEST_MAX_LINE_BYTES).iter().filter_map(Segment::as_line).map(to_owned_line));
                prop_assert!(reader.partial.len() <= TEST_MAX_LINE_BYTES);
                offset = end;
                if crash {
                    reader = LineBuffer::new(serde_json::from_value(serde_json::json!(reader.checkpoint)).unwrap());
                    offset = reader.checkpoint.position as usize;
                }
            }
            actual.extend(reader.push(&stream[offset..], TEST_MAX_LINE_BYTES).iter().filter_map(Segment::as_line).map(to_owned_line));

            let expected = lines.iter().map(|line| (line.len() <= TEST_MAX_LINE_BYTES, line.bytes().take(TEST_MAX_LINE_BYTES).collect::<Vec<u8>>()));
            prop_assert_eq!(actual, expected.collect::<Vec<_>>());
            prop_assert_eq!(reader.checkpoint.position, stream.len() as u64);
        }
    }
}
