//! Who may loosen a session's options, and what becomes of a setting that the agent changes by itself.

use std::path::Path;
use std::time::Duration;

use super::context::Context;
use super::state::{Session, Turn};
use super::stored::AdminGrant;
use crate::agent::profile::{MAX_SETTING_BYTES, MODE, MODEL};
use crate::agent::strictness::{
    PLAN_MODE, SettingLimit, TimeoutKind, is_strict_mode, is_stricter_mode, mode_requires_approval,
};
use crate::error::{Code, UserError};
use crate::event::ChoiceKind;
use crate::request::Principal;
use crate::text;
use crate::time::format_duration;

impl AdminGrant {
    pub(super) fn from_choice(kind: ChoiceKind) -> Option<Self> {
        match kind {
            ChoiceKind::AllowOnce => Some(Self::Once),
            ChoiceKind::AllowAlways | ChoiceKind::Other => Some(Self::Always),
            ChoiceKind::RejectOnce | ChoiceKind::RejectAlways | ChoiceKind::Answer => None,
        }
    }
}

pub(super) fn require_admin_if(loosens: bool, requester: &Principal) -> Result<(), UserError> {
    let cause = "That change could let the agent act without approval, so only an admin may make it.";
    if loosens && !requester.admin { Err(UserError::new(Code::PolicyRejected, cause, "Ask an admin.")) } else { Ok(()) }
}

fn create_limit_error(option: &str, limit: &str) -> UserError {
    let cause =
        format!("An admin set the {option} to {}, and only an admin may loosen it.", text::format_inline_code(limit));
    UserError::new(Code::PolicyRejected, cause, "Ask an admin.")
}

impl Session {
    /// Whether no value of the setting affects what the agent may do without asking.
    pub(super) fn is_permission_neutral(&self, key: &str) -> bool {
        self.agent_options.find_setting(key).map_or(key == MODEL, |setting| setting.is_permission_neutral)
    }

    /// The value that the agent starts with.
    pub(super) fn get_original_value(&self, key: &str) -> Option<&str> {
        let reported = || self.agent_options.find_setting(key).map(|setting| &setting.current);
        self.data.option_queue.originals.get(key).or_else(reported).map(String::as_str)
    }

    pub(super) fn authorize_setting(&self, requester: &Principal, key: &str, value: &str) -> Result<(), UserError> {
        if requester.admin || self.is_permission_neutral(key) {
            return Ok(());
        }
        if let Some(limit) = self.profile.admin_limits.find_exceeded(key, value) {
            return Err(create_limit_error(&text::escape_markdown(key), limit));
        }
        // A stopped agent has not reported the chosen value yet.
        let chosen = self.profile.options.settings.get(key);
        let current = chosen.or(self.agent_options.find_setting(key).map(|setting| &setting.current));
        let is_no_looser = |current: &String| {
            let restores_original = self.get_original_value(key) == Some(value);
            is_strict_mode(value)
                || (restores_original && !is_strict_mode(current) && !is_stricter_mode(current, value))
        };
        require_admin_if(!(key == MODE && current.is_some_and(is_no_looser)), requester)
    }

    pub(super) fn set_setting_limit(&mut self, key: &str, value: &str) {
        let limit = SettingLimit::new(key, value, self.get_original_value(key));
        self.profile.admin_limits.settings.insert(key.into(), limit);
    }

    /// An admin's `duration` becomes the limit for everyone else.
    pub(super) fn apply_duration_limit(
        &mut self,
        requester: &Principal,
        kind: TimeoutKind,
        duration: Option<Duration>,
    ) -> Result<(), UserError> {
        let limit = self.profile.admin_limits.get_duration_mut(kind);
        match *limit {
            _ if requester.admin => *limit = duration,
            Some(limit) if duration.is_none_or(|duration| duration > limit) => {
                return Err(create_limit_error("time limit", &format_duration(limit)));
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn authorize_cwd(&self, requester: &Principal, cwd: &str) -> Result<(), UserError> {
        match &self.profile.admin_limits.cwd {
            Some(limit) if !requester.admin && !Path::new(cwd).starts_with(limit) => {
                Err(create_limit_error("working directory", limit))
            }
            _ => Ok(()),
        }
    }

    /// Leaving a thread would end or restart its binding's time limits.
    pub(super) fn authorize_unbinding(&self, requester: &Principal) -> Result<(), UserError> {
        let limits = &self.profile.admin_limits;
        match limits.max_age.or(limits.idle).filter(|_| !requester.admin && self.binding.is_some()) {
            Some(limit) => Err(create_limit_error("thread's time limit", &format_duration(limit))),
            None => Ok(()),
        }
    }

    pub(super) fn authorize_reset(&self, requester: &Principal) -> Result<(), UserError> {
        if requester.admin {
            return Ok(());
        }
        if let Some(limit) = self.profile.admin_limits.timeout {
            return Err(create_limit_error("timeout", &format_duration(limit)));
        }
        if let Some(first_cwd) = &self.data.first_cwd {
            self.authorize_cwd(requester, first_cwd)?;
        }
        for (key, value) in self.profile.options.settings.iter().filter(|(key, _)| !self.is_permission_neutral(key)) {
            let original = self.data.option_queue.originals.get(key);
            require_admin_if(original.is_none() || (key == MODE && is_strict_mode(value)), requester)?;
            if let Some(original) = original.filter(|original| *original != value) {
                self.authorize_setting(requester, key, original)?;
            }
        }
        Ok(())
    }

    /// An agent leaves plan mode when a request is allowed, and does not say beforehand which request that is.
    pub(super) fn authorize_approval(&self, requester: &Principal, kind: ChoiceKind) -> Result<(), UserError> {
        if !requester.admin && kind == ChoiceKind::AllowOnce && self.profile.admin_limits.requires_plan_mode() {
            let cause = "An admin set the mode to `plan`, so only an admin may allow the agent's requests.";
            return Err(UserError::new(Code::PolicyRejected, cause, "Deny the request, or ask an admin."));
        }
        Ok(())
    }

    /// The running agent changed `key` to `value` without a command. `agent_options` still has the previous value.
    pub(super) fn handle_agent_change(&mut self, key: &str, value: &str, cx: &mut Context) {
        let turn = self.data.turn.as_ref().filter(|turn| turn.has_reached_agent());
        let (in_turn, grant) = (turn.is_some(), turn.and_then(|turn| turn.admin_grant));
        let has_limit = self.profile.admin_limits.settings.contains_key(key);
        if let Some(limit) = self.profile.admin_limits.find_exceeded(key, value).map(str::to_owned) {
            // An admin who approves a plan, or asks for the work, ends the restriction.
            let admin_acted = |turn: &Turn| turn.admin_grant.is_some() || turn.requester.admin;
            let ends_restriction = key == MODE && (limit == PLAN_MODE || mode_requires_approval(value));
            if grant != Some(AdminGrant::Always) && !(ends_restriction && turn.is_some_and(admin_acted)) {
                return self.revert_setting(key, value, limit, cx);
            }
            self.profile.admin_limits.settings.remove(key);
        }
        if !in_turn || self.profile.options.settings.get(key).is_some_and(|chosen| chosen == value) {
            return;
        }
        self.profile.options.settings.remove(key);
        if self.is_permission_neutral(key) {
            return;
        }
        self.save_original_value(key);
        let tightens = key == MODE && self.get_original_value(key).is_some_and(|first| is_stricter_mode(value, first));
        if (tightens || grant == Some(AdminGrant::Always)) && self.is_restorable(key, value) {
            self.profile.options.settings.insert(key.into(), value.into());
            if has_limit && grant == Some(AdminGrant::Always) {
                self.set_setting_limit(key, value);
            }
            // One answer covers one change.
            self.set_admin_grant(None);
        } else if let Some(limit) = self.profile.admin_limits.settings.get(key).filter(|limit| limit.restricts) {
            self.profile.options.settings.insert(key.into(), limit.value.clone());
        }
    }

    /// Whether `value` can be set again at each start. An agent is never put back in a plan mode that it chose itself.
    fn is_restorable(&self, key: &str, value: &str) -> bool {
        let is_advertised = self
            .agent_options
            .find_setting(key)
            .is_some_and(|setting| setting.values.iter().any(|entry| entry.value == value));
        let can_configure = self.data.capabilities.is_some_and(|capabilities| capabilities.configure);
        is_advertised && can_configure && value != PLAN_MODE && key.len().max(value.len()) <= MAX_SETTING_BYTES
    }

    fn revert_setting(&mut self, key: &str, value: &str, limit: String, cx: &mut Context) {
        let (option, value, shown_limit) =
            (text::escape_markdown(key), text::format_inline_code(value), text::format_inline_code(&limit));
        self.end_answer_message(cx);
        self.post_info(
            format!("The agent changed its {option} to {value}. It was reverted to {shown_limit}, which an admin set."),
            cx,
        );
        self.reapply_setting(key.into(), limit);
    }
}
