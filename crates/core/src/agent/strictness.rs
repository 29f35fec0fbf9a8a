//! How much an option lets an agent do, and the limits that an admin's choices put on everyone else.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::setting_keys::MODE;

pub(crate) const PLAN_MODE: &str = "plan";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimeoutKind {
    Turn,
    Idle,
    MaxAge,
    Ttl,
}

/// The values that an admin chose. Only an admin may choose a looser one. Child sessions inherit them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdminLimits {
    pub(crate) settings: BTreeMap<String, SettingLimit>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) ttl: Option<Duration>,
    pub(crate) idle: Option<Duration>,
    pub(crate) max_age: Option<Duration>,
    /// The session stays in this directory or below it.
    pub(crate) cwd: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SettingLimit {
    pub(crate) value: String,
    /// False if `value` is known to be no stricter than the agent's own. A child does not inherit it then.
    pub(crate) restricts: bool,
}

impl SettingLimit {
    /// `original` is the value that the agent starts with, if that is known.
    pub(crate) fn new(key: &str, value: &str, original: Option<&str>) -> Self {
        let restricts = match key {
            MODE if is_strict_mode(value) => true,
            MODE if is_stricter_mode(original.unwrap_or("default"), value) => false,
            _ => original != Some(value),
        };
        Self { value: value.into(), restricts }
    }
}

impl AdminLimits {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns the limit on `key` unless `value` is known to be at least as strict.
    pub(crate) fn find_exceeded(&self, key: &str, value: &str) -> Option<&str> {
        let limit = self.settings.get(key)?.value.as_str();
        (limit != value && !(key == MODE && is_stricter_mode(value, limit))).then_some(limit)
    }

    pub(crate) fn requires_plan_mode(&self) -> bool {
        self.settings.get(MODE).is_some_and(|limit| limit.value == PLAN_MODE)
    }

    pub(crate) fn get_duration_mut(&mut self, kind: TimeoutKind) -> &mut Option<Duration> {
        match kind {
            TimeoutKind::Turn => &mut self.timeout,
            TimeoutKind::Ttl => &mut self.ttl,
            TimeoutKind::Idle => &mut self.idle,
            TimeoutKind::MaxAge => &mut self.max_age,
        }
    }
}

/// Strictest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ModeClass {
    Plans,
    Reads,
    Asks,
    AcceptsEdits,
    Autonomous,
    Unrestricted,
}

/// ACP does not order modes, so this goes by the names that agents give them.
fn classify_mode(mode: &str) -> Option<ModeClass> {
    Some(match mode {
        PLAN_MODE => ModeClass::Plans,
        "read-only" | "ask" => ModeClass::Reads,
        "default" => ModeClass::Asks,
        "acceptEdits" | "autoEdit" | "auto_edit" | "auto-edit" => ModeClass::AcceptsEdits,
        "auto" | "agent" => ModeClass::Autonomous,
        "bypassPermissions" | "yolo" | "full-access" | "agent-full-access" => ModeClass::Unrestricted,
        _ => return None,
    })
}

/// Whether `mode` lets an agent do less than its usual mode.
pub(crate) fn is_strict_mode(mode: &str) -> bool {
    classify_mode(mode).is_some_and(|class| class < ModeClass::Asks)
}

/// Whether an agent in `mode` does nothing without asking.
pub(crate) fn mode_requires_approval(mode: &str) -> bool {
    classify_mode(mode).is_some_and(|class| class <= ModeClass::Asks)
}

/// Whether `mode` is known to be stricter than `other`. Only plan mode is stricter than an unknown mode.
pub(crate) fn is_stricter_mode(mode: &str, other: &str) -> bool {
    match (classify_mode(mode), classify_mode(other)) {
        (Some(class), Some(other_class)) => class < other_class,
        (class, _) => class == Some(ModeClass::Plans),
    }
}
