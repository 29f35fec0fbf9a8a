//! The arguments of `/acp login`.

use std::fmt;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct LoginCommand {
    pub agent: Option<String>,
    pub method: Option<String>,
    /// The answer to a login that is in progress.
    pub code: Option<String>,
}

/// Any of the fields may hold a code.
impl fmt::Debug for LoginCommand {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("LoginCommand").finish_non_exhaustive()
    }
}
