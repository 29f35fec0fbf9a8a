//! The unsuccessful outcomes of a command, and the exit code of each.

use threadbound_gateway::core::error::UserError;

#[derive(Debug)]
pub(crate) enum Exit {
    /// An error that has not been printed yet.
    Error(UserError),
    /// The error has already been printed.
    Failed,
    /// The run that `--wait` waited for was cancelled.
    Cancelled,
    /// The model refused, its answer was truncated, or the backend denied it a permission.
    Incomplete,
    /// The run requested approvals, and none was granted.
    Denied,
    /// A signal was received, or stdout was closed.
    Signal(rustix::process::Signal),
}

impl Exit {
    /// Only `spawn --wait` has a status of its own for a cancelled run.
    pub(crate) fn treat_cancel_as_failure(self) -> Self {
        if let Self::Cancelled = self { Self::Failed } else { self }
    }

    pub(crate) fn exit_code(&self) -> i32 {
        match self {
            Self::Error(_) | Self::Failed => 1,
            Self::Cancelled => 3,
            Self::Incomplete => 4,
            Self::Denied => 5,
            Self::Signal(signal) => 128 + signal.as_raw(),
        }
    }
}

impl From<UserError> for Exit {
    fn from(error: UserError) -> Self {
        Self::Error(error)
    }
}
