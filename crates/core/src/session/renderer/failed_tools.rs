//! Counts the tool calls of a turn that failed.

use serde::{Deserialize, Serialize};

use crate::event::{Progress, Tool};
use crate::text;

const MAX_RECENT_IDS: usize = 4;
const MAX_ID_UNITS: usize = 80;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct FailedTools {
    count: usize,
    /// An agent may report a failure more than once.
    recent_ids: Vec<String>,
}

impl FailedTools {
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn record_update(&mut self, tool: &Tool) {
        let id = text::truncate(&tool.id, MAX_ID_UNITS).into_owned();
        if tool.status == Progress::Failed && !self.recent_ids.contains(&id) {
            self.count += 1;
            self.recent_ids.insert(0, id);
            self.recent_ids.truncate(MAX_RECENT_IDS);
        }
    }

    /// Follows the number of tool calls in the turn's last line.
    pub(super) fn format_suffix(&self) -> String {
        if self.is_empty() { String::new() } else { format!(", {} failed · `/acp log`", self.count) }
    }
}
