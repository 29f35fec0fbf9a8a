//! A session's user-visible metadata and options.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::grant::format_user;
use crate::access::principal::Principal;
pub use crate::agent::setting_keys::{MODE, MODEL};
use crate::agent::strictness::{AdminLimits, is_strict_mode};
pub use crate::config::Permissions;
use crate::delegation::{Race, Review, Role, RoleKind};
use crate::error::{Code, UserError};
use crate::event::{LogPosition, Usage};
use crate::id::{RunId, SessionKey};
use crate::provider::Hold;
use crate::pull_request::{RequestProgress, TrackedPullRequest};
use crate::sandbox::Enforcement;
use crate::time::Timestamp;
use crate::workspace::changes::{Changes, Snapshot, Worktree};
use crate::workspace::check::CheckResult;

/// The limit on a chosen setting's key and on its value, which are stored in the session's row.
pub(crate) const MAX_SETTING_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Profile {
    pub options: Options,
    pub usage: Option<Usage>,
    /// The title that a user chose, or else the agent's own name for the conversation.
    pub title: Option<String>,
    /// The owner's display name when the session was spawned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_name: Option<String>,
    pub project: Option<String>,
    /// `None` unless the session works in a git repository.
    pub checkout: Option<Checkout>,
    #[serde(rename = "lineage")]
    pub parent_link: Option<ParentLink>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<ForkOrigin>,
    pub expiry: Option<Expiry>,
    /// The display name of each co-owner, by `<account>:<user id>`. A name may be empty.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub co_owners: BTreeMap<String, String>,
    /// The options that an admin chose, which only an admin may loosen.
    #[serde(skip_serializing_if = "AdminLimits::is_empty")]
    #[schema(value_type = Object)]
    pub admin_limits: AdminLimits,
    /// The sandbox that its agent was last started in. `None` if that agent is unconfined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Enforcement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<TrackedPullRequest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request_progress: Option<RequestProgress>,
    /// Set in another session's reviewer or contender.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub race: Option<Race>,
    /// Set while the queue is held after a provider error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
}

impl Profile {
    /// Whether its agent may only read the repository.
    pub fn is_read_only(&self) -> bool {
        self.role.as_ref().is_some_and(|role| role.kind == RoleKind::Reviewer)
    }

    pub fn has_co_owner(&self, principal_id: &str) -> bool {
        self.co_owners.contains_key(principal_id)
    }

    /// Returns `None` if there are none.
    pub(crate) fn format_co_owners(&self) -> Option<String> {
        let users: Vec<_> = self.co_owners.iter().map(|(id, name)| format_user(id, name)).collect();
        (!users.is_empty()).then(|| users.join(", "))
    }

    /// If the agent rejects `mode`, the first prompt fails instead of running in another mode.
    pub fn set_initial_mode(&mut self, requester: &Principal, mode: String) -> Result<(), UserError> {
        if !requester.admin {
            let cause = "Only an admin may choose the agent's mode for a new session.";
            return Err(UserError::new(Code::PolicyRejected, cause, "Omit `agentMode`, or use an `admin` token."));
        }
        if !(1..=MAX_SETTING_BYTES).contains(&mode.trim().len()) {
            let cause = format!("`agentMode` must have 1 to {MAX_SETTING_BYTES} bytes.");
            return Err(UserError::new(Code::InvalidRuntimeOption, cause, "Use one of the agent's modes."));
        }
        self.options.settings.insert(MODE.into(), mode.trim().into());
        Ok(())
    }

    /// A child session inherits its parent's restrictions, but not auto-approval.
    pub fn inherit(&mut self, parent: &Self) {
        self.admin_limits = parent.admin_limits.clone();
        self.admin_limits.settings.retain(|_, limit| limit.restricts);
        let limited = self.admin_limits.settings.iter().map(|(key, limit)| (key, &limit.value));
        let strict_mode = parent.options.settings.get_key_value(MODE).filter(|(_, mode)| is_strict_mode(mode));
        self.options = Options {
            settings: limited.chain(strict_mode).map(|(key, value)| (key.clone(), value.clone())).collect(),
            permissions: parent.options.permissions.min(Permissions::Ask),
            timeout: parent.options.timeout,
            ttl: self.admin_limits.ttl,
        };
        self.project.clone_from(&parent.project);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    /// The agent's settings, reapplied whenever it starts.
    pub settings: BTreeMap<String, String>,
    pub permissions: Permissions,
    #[schema(value_type = Option<Object>)]
    pub timeout: Option<Duration>,
    #[schema(value_type = Option<Object>)]
    pub ttl: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Checkout {
    pub worktree: Option<Worktree>,
    /// The snapshot before the first turn.
    pub first: Option<Snapshot>,
    /// The snapshot after the last turn or the last undo.
    pub last: Option<Snapshot>,
    /// The last turn that changed anything.
    pub edit: Option<Edit>,
    /// Why the last turn's changes are not known, if its snapshot failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_error: Option<UserError>,
    /// Markdown that says what was kept of the worktree when the session closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleanup_summary: Option<String>,
    /// The last result of the project's `checkCommand`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckResult>,
    /// A check is queued or running.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub check_pending: bool,
    /// A pending snapshot is about to change the fields above.
    #[serde(rename = "measuring")]
    pub snapshot_pending: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Edit {
    pub run: RunId,
    /// The turn's, or those of the undo that followed it.
    pub changes: Changes,
    pub undone: bool,
}

/// The session whose agent started this one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Lineage)]
pub struct ParentLink {
    pub parent: SessionKey,
    /// Starts at 1.
    pub depth: usize,
}

/// The session whose conversation and files a fork began with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ForkOrigin {
    pub position: LogPosition,
    /// That session's working directory.
    pub directory: String,
    /// The id of the agent's own session, if the agent is asked to copy it.
    #[serde(default, rename = "agentSession", skip_serializing_if = "Option::is_none")]
    pub agent_session: Option<String>,
}

/// When a session closes if it stays inactive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Expiry {
    pub at: Timestamp,
    /// Completes "It closes …", and names the key or the command that decided.
    #[serde(rename = "why")]
    pub reason: String,
}

/// The settings and commands that the agent last advertised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentOptions {
    pub settings: Vec<Setting>,
    pub commands: Vec<SlashCommand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// [`MODEL`], [`MODE`] or the agent's own id for it.
    pub key: String,
    pub current: String,
    pub values: Vec<SelectOption>,
    /// No value of it affects what the agent may do without approval.
    #[serde(rename = "harmless")]
    pub is_permission_neutral: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SelectOption {
    pub value: String,
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlashCommand {
    pub name: String,
    #[serde(default)]
    pub description: String,
}

impl AgentOptions {
    /// Some agents report their model and mode separately, so those two are kept if `settings` omits them.
    pub(crate) fn with_settings(&self, mut settings: Vec<Setting>) -> Self {
        let is_kept =
            |old: &&Setting| matches!(&*old.key, MODEL | MODE) && !settings.iter().any(|new| new.key == old.key);
        let kept: Vec<Setting> = self.settings.iter().filter(is_kept).cloned().collect();
        settings.extend(kept);
        Self { settings, commands: self.commands.clone() }
    }

    pub(crate) fn find_setting(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.key.eq_ignore_ascii_case(key))
    }
}

/// Finds the option whose value or label matches `input`, ignoring case.
pub(crate) fn find_option<'a>(values: &'a [SelectOption], input: &str) -> Option<&'a SelectOption> {
    let matches_input =
        |option: &&SelectOption| option.value.eq_ignore_ascii_case(input) || option.label.eq_ignore_ascii_case(input);
    values.iter().find(|option| option.value == input).or_else(|| values.iter().find(matches_input))
}
