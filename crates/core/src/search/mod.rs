//! Full-text search. Text is split into words here, so that every store engine gives the same results.

mod document;
mod query;
#[cfg(test)]
mod tests;
mod words;

pub use document::DocumentText;
pub use query::{SearchQuery, SearchWord};
