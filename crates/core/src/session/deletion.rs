//! Deleting a session: it is closed, and marked for erasure.

use super::context::Context;
use super::state::Session;
use crate::chat::conversation::Content;
use crate::delivery::OutboxEntry;
use crate::effects::Write;
use crate::request::{Reply, RequestContext};

impl Session {
    /// Every commit from now on discards the session's unsent messages. The thread gets one notice, whose key and lack of
    /// a source exempt it from that.
    pub(super) fn delete(&mut self, request: &RequestContext, cx: &mut Context) -> Reply {
        self.data.is_deleted = true;
        self.delete_children(cx);
        if let Some(thread) = self.thread_destination() {
            let content = Content::text(format!("Session `{}` is closed and deleted.", self.key));
            cx.write(Write::Outbox(OutboxEntry::new(format!("deleted/{}", self.key), &thread.conversation, content)));
        }
        self.handle_close_request(request, cx)
    }
}
