//! Inbound messages: ordering, backfill and context.

mod backfill;
mod bad_input;
mod context;
mod ordering;
mod voice;
