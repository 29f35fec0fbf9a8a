//! The errors of an undo or a redo that changes no file.

use threadbound_core::error::{Code, UserError};
use threadbound_core::workspace::changes::NameList;

use crate::paths::format_path;

#[derive(Clone, Copy)]
pub(crate) enum Rejection {
    Unattributable,
    ChangedSince,
    ChangedBetweenTurns,
    Obstructing,
    ReadOnly,
    Unrestorable,
}

impl Rejection {
    /// Fails unless `paths` is empty.
    pub(crate) fn check_paths(self, mut paths: Vec<&[u8]>, is_redo: bool) -> Result<(), UserError> {
        if paths.is_empty() {
            return Ok(());
        }
        paths.sort_unstable();
        paths.dedup();
        let names: NameList =
            paths.into_iter().map(|path| format_path(if path.is_empty() { b"." } else { path })).collect();
        let (verb, operation, manual_fix) = match is_redo {
            false => ("undone", "turn", "Revert the turn's changes with `git`, or ask the agent to."),
            true => (
                "redone",
                "undo",
                "Copy the turn's files from the backup directory that the undo reported, or ask the agent to repeat \
                its changes.",
            ),
        };
        let (reason, fix) = match self {
            Self::Unattributable => (
                format!(
                    "changed as the {operation} started or just after it ended, or while the gateway was \
                    disconnected, and may contain someone else's edit"
                ),
                manual_fix,
            ),
            Self::ChangedSince => (format!("changed after the {operation}, and that edit would be lost"), manual_fix),
            Self::ChangedBetweenTurns => ("changed between two turns, and that edit would be lost".into(), manual_fix),
            Self::Obstructing => ("would have to be removed".into(), "Move it elsewhere, then try again."),
            Self::ReadOnly => ("is not writable".into(), "Fix its permissions, then try again."),
            Self::Unrestorable => ("cannot be restored from a snapshot, or may contain older data".into(), manual_fix),
        };
        Err(UserError::new(Code::InvalidCommand, format!("Nothing was {verb}: {names} {reason}."), fix))
    }
}

pub(crate) fn build_no_changes_error(is_redo: bool) -> UserError {
    let cause = match is_redo {
        false => "Nothing was undone: the files are already as they were before the turn.",
        true => "Nothing was redone: the files are already as they were after the turn.",
    };
    UserError::new(Code::InvalidCommand, cause, "Use `git status` to see their state.")
}
