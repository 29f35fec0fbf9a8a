//! The private state directory beside the store: its lock, control socket, keepers and API token.

pub(crate) mod engine;

mod directory;
mod files;
mod lock;

pub(crate) use directory::RepairError;
pub use directory::{REPAIR_INTERVAL, StateDir, is_store_locked};
pub use files::{control_socket, has_keepers};
pub(crate) use files::{
    create_private_directory, generate_random_hex, get_agents_directory, get_keepers_directory, get_state_directory,
};
