//! Outgoing messages: outbox entries, and their ordered, deduplicated delivery per conversation.

mod entry;
pub(crate) mod file;
mod merge;
mod placeholder;
mod placement;
mod queue;
mod retry_report;
mod send_failures;
mod text_fallback;

pub use entry::{
    AckedRevision, OutboxEntry, ParkedPost, Payload, PendingEntry, PostedControl, Priority, Source, StoredFile,
};
pub use file::BlobChunk;
pub use merge::Merge;
pub use queue::{DeliveryQueue, NextAction, OutboxUpdate, PlatformRequest, PlatformResponse};
pub use retry_report::RetryReport;
pub use send_failures::SendFailures;
pub use text_fallback::TextFallback;
