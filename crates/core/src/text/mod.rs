//! Outgoing text: splitting to a platform's limits, escaping of untrusted text, and secret redaction.

mod amount;
mod buffer;
mod excerpt;
mod fence;
mod format;
mod invisible;
mod measure;
mod quote;
mod redact;
mod splitter;
mod table;

pub use amount::{format_cost, format_token_count};
pub use excerpt::build_excerpt;
pub use format::{Format, NativeFeatures, with_plain_fences};
pub use invisible::{PrintableStream, escape_invisible, printable, remove_invisible};
pub use measure::{format_count, length, truncate};
pub use quote::{escape_markdown, format_code_block, format_inline_code, format_plain_label};
pub use redact::{Redactor, RedactorState, SecretAliases};
pub use splitter::{MIN_MESSAGE_UNITS, Splitter, split};
