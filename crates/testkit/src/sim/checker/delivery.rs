//! Checks the message budget, the priority of control messages, and that no blob outlives its delivery.

use threadbound_gateway::core::chat::conversation::Content;

use super::observations::{Observations, select, select_column};
use crate::sim::disk::Disk;
use crate::sim::platform::to_post_index;

/// The budget, a preview, a file and a last segment.
const MAX_MESSAGES_PER_FLOOD: usize = 16;

/// A message's text, followed by that of its file.
pub(super) fn read_with_file(content: &Content) -> String {
    let file = content.file.as_ref().map(|file| String::from_utf8_lossy(&file.bytes));
    content.text.clone() + &file.unwrap_or_default()
}

/// How many messages were posted ahead of an older one.
pub(in crate::sim) fn count_promoted(disk: &Disk) -> usize {
    select_column(disk, "SELECT part_key FROM acp_outbox WHERE is_promoted = 1").len()
}

impl Observations<'_> {
    pub(super) fn check_delivery(&self, disk: &Disk) -> Result<(), String> {
        let blobs = select_column(disk, "SELECT blob_id FROM acp_blobs");
        require!(blobs.is_empty(), "the blobs {blobs:?} were not deleted after delivery");

        // Within a priority, messages are posted in the order in which they were queued.
        let sql = "SELECT account_id || conversation_id || is_control, message_id, part_key FROM acp_outbox
             WHERE message_id IS NOT NULL ORDER BY 1, part_id";
        for pair in select(disk, sql).windows(2) {
            let [[queue, first, key], [next_queue, second, _]] = pair else { continue };
            let is_ordered = to_post_index(&first.as_str().into()) < to_post_index(&second.as_str().into());
            require!(queue != next_queue || is_ordered, "{key} was overtaken by a message of its own priority");
        }

        for (message, run) in &self.runs {
            let steps = &self.platform.posts[to_post_index(&message.as_str().into())].content.text;
            let sql = format!("SELECT part_key FROM acp_outbox WHERE run_id = '{}' AND is_control = 0", run.id);
            let (count, max_count) =
                (select_column(disk, &sql).len(), MAX_MESSAGES_PER_FLOOD * steps.matches("flood").count().max(1));
            require!(count <= max_count, "run {} has {count} messages, and at most {max_count} are expected", run.id);
        }
        Ok(())
    }
}
