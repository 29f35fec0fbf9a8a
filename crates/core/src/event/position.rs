//! A point in a session's event log.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::{RunId, Seq, SessionKey};

/// The conversation of `session` as it was at the event `seq`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LogPosition {
    pub session: SessionKey,
    pub seq: Seq,
    /// Set if `seq` is the end of this run.
    pub run: Option<RunId>,
}

impl LogPosition {
    pub fn at_seq(session: &SessionKey, seq: Seq) -> Self {
        Self { session: session.clone(), seq, run: None }
    }
}
