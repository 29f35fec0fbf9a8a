//! The full-text index. It is derived from the events, outside the commits of a turn.
//!
//! A session's documents hold each of its terms about once, so a query reads about one entry per session and word,
//! however long the histories are.

mod documents;
mod indexing;
mod query;

pub(crate) use documents::rebuild_index;
pub(crate) use indexing::erase_batch;
pub use indexing::{has_pending_sessions, index_batch};
pub(crate) use query::find_matches;
pub use query::{SearchFilter, SearchMatch, find_sessions};
