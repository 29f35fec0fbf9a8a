//! A host that an admin allowed for a project.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::host::Host;
use crate::time::Timestamp;

pub const MAX_GRANTS_PER_PROJECT: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostGrant {
    /// A project's id. For a session in no project, the absolute path of its repository or working directory.
    pub project: String,
    #[schema(value_type = String)]
    pub host: Host,
    pub granted_by: String,
    pub granted_at: Timestamp,
}
