//! Helpers with no knowledge of agents.

pub mod blocking;
pub(crate) mod path_hash;
