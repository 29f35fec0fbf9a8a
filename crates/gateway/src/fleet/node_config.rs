//! The configuration and identity of a fleet node.

use std::sync::Arc;

use threadbound_core::config::ControlPlane;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::NodeId;
use threadbound_core::text;
use threadbound_store::drivers::postgres::PostgresConfig;
use threadbound_store::fleet::CommitCounter;

use crate::state_dir::StateDir;

const MAX_NAME_LENGTH: usize = 64;

pub struct NodeConfig {
    pub(crate) address: PostgresConfig,
    pub(crate) node: NodeId,
    /// Stable across restarts, and unique per state directory.
    pub(crate) state_directory_id: String,
    pub(crate) commit_counter: Arc<CommitCounter>,
    pub(crate) shared_storage: bool,
}

impl NodeConfig {
    pub(crate) fn from_config(
        address: PostgresConfig,
        config: &ControlPlane,
        state: &StateDir,
    ) -> Result<Self, UserError> {
        let to_identity_error = |error| {
            let cause = format!("Cannot store the node's identity in its state directory: {error}.");
            UserError::new(
                Code::StoreUnavailable,
                cause,
                "Check the disk and the permissions of `acp.controlPlane.storePath`.",
            )
        };
        let name = config.node.clone().map_or_else(|| state.load_initial_host_name(), Ok).map_err(to_identity_error)?;
        let has_valid_characters = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if !has_valid_characters || !name.starts_with(char::is_alphanumeric) || name.len() > MAX_NAME_LENGTH {
            let cause =
                format!("Invalid node name {}.", text::format_inline_code(&text::truncate(&name, MAX_NAME_LENGTH)));
            let fix =
                format!("Set `acp.controlPlane.node` to at most {MAX_NAME_LENGTH} letters, digits, `-`, `_` or `.`.");
            return Err(UserError::new(Code::InvalidConfig, cause, fix));
        }
        let (node, state_directory_id) = (name.to_lowercase().into(), state.load_id().map_err(to_identity_error)?);
        let commit_counter = CommitCounter::open(&state.get_commit_number_path(), state_directory_id.clone());
        let commit_counter = Arc::new(commit_counter.map_err(to_identity_error)?);
        Ok(Self { address, node, state_directory_id, commit_counter, shared_storage: config.shared_storage })
    }
}
