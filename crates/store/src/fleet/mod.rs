//! Fleet state in PostgreSQL: node membership, role and session assignments, and messages between nodes.

pub mod abandoned_handles;
pub mod assignments;
pub mod nodes;

mod commit_counter;
mod control_connection;

pub use commit_counter::CommitCounter;
pub use control_connection::{ControlConnection, NotificationReceiver};

/// The database's clock, in milliseconds. The clocks of different nodes are never compared.
pub(crate) const NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
