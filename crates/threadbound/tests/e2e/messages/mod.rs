//! The catalog of messages, as snapshots in `snapshots/`. CONTRIBUTING.md says how to regenerate them.

mod help;
mod snapshot;
mod source_texts;
mod thread;
