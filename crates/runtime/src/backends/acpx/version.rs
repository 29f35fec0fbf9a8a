//! The acpx versions at which its behaviour changed.

pub(super) type Version = [u32; 3];

/// Prints raw ACP.
pub(super) const RAW_ACP_SINCE: Version = [0, 1, 15];
/// Reads a prompt that is a JSON array as content blocks.
pub(super) const BLOCKS_SINCE: Version = [0, 2, 0];
/// The first version verified to honour `--approve-reads`, `--resume-session`, `--no-fs` and `--no-terminal`, and to
/// reapply a session's options after each load.
pub(super) const OPTIONS_SINCE: Version = [0, 19, 1];

pub(super) fn parse(line: &str) -> Option<Version> {
    let mut numbers = line.split(['.', '-', '+']).map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}
