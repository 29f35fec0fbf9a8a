//! The model, the mode and the other options. Agents lose them on restart, so each start reapplies them before any
//! prompt is sent.

use std::path::Path;

use super::authorization::require_admin_if;
use super::context::Context;
use super::state::{ProcessState, Session};
use super::stored::{ChangeReason, OptionQueue, PendingOption};
use crate::agent::AgentCommand;
use crate::agent::profile::{
    AgentOptions, MAX_SETTING_BYTES, MODE, MODEL, Options, Permissions, SelectOption, Setting, find_option,
};
use crate::chat::conversation::{Button, Content};
use crate::command::{OptionChange, compose_command};
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::Event;
use crate::request::{Principal, Reply, RequestContext};
use crate::text;

const MAX_MENU_ENTRIES: usize = 25;

impl OptionQueue {
    pub(super) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    fn is_pending(&self, key: &str) -> bool {
        self.pending.iter().any(|option| option.key == key)
    }
}

impl Session {
    pub(super) fn change_option(
        &mut self,
        request: &RequestContext,
        change: OptionChange,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        if matches!(change, OptionChange::Setting { .. } | OptionChange::Permissions(_))
            && self.data.capabilities.is_some_and(|capabilities| !capabilities.configure)
        {
            return Err(self.options_unsupported_error());
        }
        // The agent is about to accept or reject the value, and only its answer is posted.
        let awaits_agent =
            matches!((&change, &self.data.process), (OptionChange::Setting { .. }, ProcessState::Ready(_)));
        let message = match change {
            OptionChange::Setting { key: None, .. } => return Ok(self.list_settings()),
            OptionChange::Setting { key: Some(key), value: None } => {
                let mut setting = self.require_setting(&key)?.clone();
                let (key, current) = (&setting.key, &setting.current);
                setting.values.retain(|option| {
                    option.value == *current || self.authorize_setting(&request.requester, key, &option.value).is_ok()
                });
                return Ok(build_setting_menu(&setting));
            }
            OptionChange::Setting { key: Some(key), value: Some(value) } => self.choose_setting(request, key, value)?,
            OptionChange::Permissions(None) => {
                return Ok(build_permissions_menu(self.profile.options.permissions, &request.requester));
            }
            OptionChange::Permissions(Some(rule)) => {
                require_admin_if(rule > self.profile.options.permissions, &request.requester)?;
                if rule == Permissions::Auto {
                    self.prepare_for_auto(cx)?;
                }
                self.profile.options.permissions = rule;
                format!("Permissions are now `{}`.", rule.as_str())
            }
            OptionChange::Cwd(cwd) => self.change_cwd(&request.requester, cwd, cx)?,
            OptionChange::Timeout(kind, duration) => self.set_timeout(&request.requester, kind, duration, cx)?,
            OptionChange::Reset => self.reset_options(request, cx)?,
        };
        self.record_event(
            None,
            Event::OptionChanged { text: message.clone(), requester: request.requester.name.clone() },
            cx,
        );
        if awaits_agent {
            return Ok(Reply { suppress_reply: self.is_request_from_thread(request), ..Reply::from_text(message) });
        }
        Ok(self.post_and_reply(request, &message, cx))
    }

    fn require_setting(&self, key: &str) -> Result<&Setting, UserError> {
        self.agent_options.find_setting(key).ok_or_else(|| {
            let cause = format!("The agent has no option {}.", text::format_inline_code(key));
            UserError::new(Code::InvalidRuntimeOption, cause, "`/acp set` lists its options.")
        })
    }

    /// If the agent has advertised no settings, it is left to accept or reject the value.
    fn choose_setting(
        &mut self,
        request: &RequestContext,
        mut key: String,
        mut value: String,
    ) -> Result<String, UserError> {
        if !self.agent_options.settings.is_empty() {
            let setting = self.require_setting(&key)?;
            let chosen = find_option(&setting.values, &value).ok_or_else(|| {
                let cause = format!(
                    "The agent has no {} called {}.",
                    text::escape_markdown(&key),
                    text::format_inline_code(&value)
                );
                UserError::new(
                    Code::InvalidRuntimeOption,
                    cause,
                    format!("`{}` lists the valid values.", format_setting_command(&key, None)),
                )
            })?;
            (key, value) = (setting.key.clone(), chosen.value.clone());
        }
        if key.len().max(value.len()) > MAX_SETTING_BYTES {
            let cause = format!("The option's name or value exceeds the limit of {MAX_SETTING_BYTES} bytes.");
            return Err(UserError::new(Code::LimitReached, cause, "Choose another value."));
        }
        self.authorize_setting(&request.requester, &key, &value)?;
        self.save_original_value(&key);
        if request.requester.admin && !self.is_permission_neutral(&key) {
            self.set_setting_limit(&key, &value);
        }
        let (option, shown_value) = (text::escape_markdown(&key), text::format_inline_code(&value));
        let message = match self.data.process {
            ProcessState::Ready(_) => format!("Requested the {option} {shown_value}."),
            _ => format!("Requested the {option} {shown_value}. It is applied when the agent starts."),
        };
        let previous_value = self.profile.options.settings.insert(key.clone(), value.clone());
        self.data.option_queue.pending.push_back(PendingOption {
            key,
            value,
            reason: ChangeReason::Chosen { previous_value },
        });
        Ok(message)
    }

    /// Call it before the first change of `key`.
    pub(super) fn save_original_value(&mut self, key: &str) {
        if let Some(original) = self.get_original_value(key).map(str::to_owned) {
            self.data.option_queue.originals.insert(key.into(), original);
        }
    }

    fn change_cwd(&mut self, requester: &Principal, cwd: String, cx: &mut Context) -> Result<String, UserError> {
        self.authorize_cwd(requester, &cwd)?;
        let narrows = Path::new(&cwd).ancestors().skip(1).any(|parent| parent == Path::new(&self.spec.cwd));
        let sets_limit = requester.admin && cwd != self.spec.cwd;
        let message = self.set_cwd(cwd, cx)?;
        if sets_limit {
            self.profile.admin_limits.cwd = narrows.then(|| self.spec.cwd.clone());
        }
        Ok(message)
    }

    fn set_cwd(&mut self, cwd: String, cx: &mut Context) -> Result<String, UserError> {
        if self.worktree().is_some() {
            let cause = "The working directory of a worktree session cannot be changed.";
            return Err(UserError::new(
                Code::InvalidRuntimeOption,
                cause,
                "Start another session with `/acp spawn --cwd DIR`.",
            ));
        }
        self.require_no_runs("Changing the working directory")?;
        let message = format!("The working directory is now {}.", text::format_inline_code(&cwd));
        if cwd != self.spec.cwd {
            self.stop_agent(None, cx);
            let previous_cwd = std::mem::replace(&mut self.spec.cwd, cwd);
            self.data.first_cwd.get_or_insert(previous_cwd);
            self.reset_checkout();
        }
        Ok(message + " You are notified if the agent cannot keep its context.")
    }

    fn reset_options(&mut self, request: &RequestContext, cx: &mut Context) -> Result<String, UserError> {
        self.authorize_reset(&request.requester)?;
        let permissions = self.get_default_permissions(cx);
        require_admin_if(permissions > self.profile.options.permissions, &request.requester)?;
        if let Some(first) = self.data.first_cwd.clone() {
            self.set_cwd(first, cx)?;
            self.data.first_cwd = None;
        }
        self.profile.options = Options { permissions, ttl: self.profile.options.ttl, ..Options::default() };
        if request.requester.admin {
            let limits = &mut self.profile.admin_limits;
            (limits.settings, limits.timeout, limits.cwd) = Default::default();
        }
        let option_queue = &mut self.data.option_queue;
        option_queue.pending.truncate(usize::from(option_queue.deadline.is_some()));
        option_queue.pending.iter_mut().for_each(|sent| sent.reason = ChangeReason::Reset);
        // They are kept: until the agent has applied them, it still reports the changed values.
        let originals = option_queue.originals.clone().into_iter();
        option_queue.pending.extend(originals.map(|(key, value)| PendingOption {
            key,
            value,
            reason: ChangeReason::Reset,
        }));
        Ok("The options are reset to their initial values.".into())
    }

    pub(super) fn reapply_options(&mut self) {
        self.data.option_queue.deadline = None;
        for (key, value) in self.profile.options.settings.clone() {
            self.save_original_value(&key);
            self.reapply_setting(key, value);
        }
    }

    pub(super) fn reapply_setting(&mut self, key: String, value: String) {
        if !self.data.option_queue.is_pending(&key) {
            self.profile.options.settings.insert(key.clone(), value.clone());
            self.data.option_queue.pending.push_back(PendingOption { key, value, reason: ChangeReason::Reapply });
        }
    }

    pub(super) fn apply_pending_options(&mut self, cx: &mut Context) {
        while let (ProcessState::Ready(capabilities), Some(option)) =
            (&self.data.process, self.data.option_queue.pending.front())
        {
            match self.data.option_queue.deadline {
                None if capabilities.configure => {
                    cx.send_command(AgentCommand::Configure { key: option.key.clone(), value: option.value.clone() });
                    self.data.option_queue.deadline = Some(cx.now + cx.startup_timeout());
                }
                None => self.handle_option_rejected(&self.options_unsupported_error().cause, cx),
                // A late response would be mistaken for that of the next option.
                Some(deadline) if cx.check_deadline(deadline) => {
                    self.handle_option_rejected("The agent did not respond within `acp.runtime.startupTimeoutMs`.", cx);
                    self.stop_agent(None, cx);
                }
                Some(_) => return,
            }
        }
    }

    pub(super) fn handle_configure_result(&mut self, result: Result<(), String>, cx: &mut Context) {
        match result {
            _ if self.data.option_queue.deadline.take().is_none() => {}
            Ok(()) => self.handle_option_accepted(cx),
            Err(details) => self.handle_option_rejected(&details, cx),
        }
    }

    fn handle_option_accepted(&mut self, cx: &mut Context) {
        let accepted = self.data.option_queue.pending.pop_front();
        let Some(PendingOption { key, value, reason: ChangeReason::Chosen { .. } }) = accepted else { return };
        let text = format!("The {} is now {}.", text::escape_markdown(&key), text::format_inline_code(&value));
        self.record_event(None, Event::from_notice(&text), cx);
        if let Some(thread) = self.thread_destination() {
            self.post_text(&thread, "news", &text, cx);
        }
    }

    fn handle_option_rejected(&mut self, details: &str, cx: &mut Context) {
        self.data.option_queue.deadline = None;
        let Some(PendingOption { key, value, reason }) = self.data.option_queue.pending.pop_front() else { return };
        let cause =
            format!("The agent rejected the {} {}", text::escape_markdown(&key), text::format_inline_code(&value));
        let build_error = |consequence, fix| {
            UserError::new(Code::InvalidRuntimeOption, format!("{cause}, {consequence}."), fix).with_detail(details)
        };
        if let ChangeReason::Chosen { previous_value } = &reason {
            self.undo_choice(&key, &value, previous_value.clone());
        }
        // A queued prompt was written on the assumption that the option applies.
        if reason != ChangeReason::Reset && self.data.turn.as_ref().is_some_and(|turn| !turn.has_reached_agent()) {
            self.stop_agent(None, cx);
            let fix = "Choose another value or run `/acp reset-options`, then send the message again.";
            return self.fail_pending_runs(build_error("so the prompt was not run", fix), cx);
        }
        if reason == ChangeReason::Reapply {
            self.stop_agent(None, cx);
        }
        self.post_error(build_error("so it was not applied", "Choose another value."), cx);
    }

    /// Reverts `key` to its `earlier` choice, since the agent rejected `value`.
    fn undo_choice(&mut self, key: &str, value: &str, earlier: Option<String>) {
        // A later choice has replaced `value` already, and is the one to fall back from.
        if let Some(later) = self.data.option_queue.pending.iter_mut().find(|option| option.key == key) {
            if let ChangeReason::Chosen { previous_value } = &mut later.reason {
                *previous_value = earlier;
            }
            return;
        }
        if self.profile.admin_limits.settings.get(key).is_some_and(|limit| limit.value == value) {
            match &earlier {
                Some(earlier) => self.set_setting_limit(key, earlier),
                None => drop(self.profile.admin_limits.settings.remove(key)),
            }
        }
        self.profile.options.settings.remove(key);
        self.profile.options.settings.extend(earlier.map(|earlier| (key.to_owned(), earlier)));
    }

    pub(super) fn handle_setting_changed(&mut self, key: String, value: String, cx: &mut Context) {
        self.handle_reported_value(&key, &value, cx);
        let mut agent_options = self.agent_options.clone();
        agent_options
            .settings
            .iter_mut()
            .filter(|setting| setting.key == key)
            .for_each(|setting| setting.current.clone_from(&value));
        self.set_agent_options(agent_options, cx);
    }

    pub(super) fn update_settings(&mut self, settings: Vec<Setting>, cx: &mut Context) {
        for Setting { key, current, .. } in &settings {
            let changed = self.agent_options.find_setting(key).is_some_and(|before| before.current != *current);
            if changed && !self.is_permission_neutral(key) {
                self.handle_reported_value(key, current, cx);
            }
        }
        self.set_agent_options(self.agent_options.with_settings(settings), cx);
    }

    /// What the agent reports while it starts, or while `key` is being set, is not its own choice.
    fn handle_reported_value(&mut self, key: &str, value: &str, cx: &mut Context) {
        if matches!(self.data.process, ProcessState::Ready(_)) && !self.data.option_queue.is_pending(key) {
            self.handle_agent_change(key, value, cx);
        }
    }

    pub(super) fn set_agent_options(&mut self, agent_options: AgentOptions, cx: &mut Context) {
        if agent_options != self.agent_options {
            self.agent_options = agent_options.clone();
            cx.write(Write::AgentOptions { session: self.key.clone(), agent_options });
        }
    }

    fn options_unsupported_error(&self) -> UserError {
        let cause = format!("The `{}` backend does not support per-session options.", self.spec.backend);
        UserError::new(
            Code::UnsupportedControl,
            cause,
            "Set them in the config, or spawn a session on the default backend.",
        )
    }

    fn list_settings(&self) -> Reply {
        let format_line = |setting: &Setting| {
            format!("- {}: {}\n", text::format_inline_code(&setting.key), text::format_inline_code(&setting.current))
        };
        let lines: String = self.agent_options.settings.iter().map(format_line).collect();
        if lines.is_empty() {
            return Reply::from_text("The agent has not reported any options.");
        }
        let settings = self.agent_options.settings.iter().take(MAX_MENU_ENTRIES);
        let buttons = settings
            .filter_map(|setting| {
                Button::try_new(&text::format_plain_label(&setting.key), format_setting_command(&setting.key, None))
            })
            .collect();
        Reply::from_content(Content {
            buttons,
            ..Content::text(format!("**Options**\n{lines}\n`/acp set OPTION VALUE` sets one."))
        })
    }

    pub(super) fn list_commands(&self) -> Reply {
        let lines = self.agent_options.commands.iter().map(|command| {
            let name = text::format_inline_code(&format!("/{}", command.name));
            format!("\n- {name} {}", text::escape_markdown(&text::truncate(&command.description, 80)))
        });
        Reply::from_text(match lines.collect::<String>() {
            lines if lines.is_empty() => "The agent has not reported any slash commands.".into(),
            lines => format!("**The agent's own commands** are passed to it unchanged.{lines}"),
        })
    }
}

fn format_setting_command(key: &str, value: Option<&str>) -> String {
    let value = ("value", value.unwrap_or_default());
    match key {
        MODEL => compose_command(&["acp", "model"], &[value]),
        MODE => compose_command(&["acp", "set-mode"], &[value]),
        key => compose_command(&["acp", "set"], &[("option", key), value]),
    }
}

fn build_setting_menu(Setting { key, current, values, .. }: &Setting) -> Reply {
    let names: Vec<String> = values.iter().map(|setting| text::format_inline_code(&setting.value)).collect();
    let text = format!(
        "The {} is {}. Choose from {}.",
        text::escape_markdown(key),
        text::format_inline_code(current),
        names.join(", ")
    );
    let build_button =
        |SelectOption { value, label }: &SelectOption| Button::try_new(label, format_setting_command(key, Some(value)));
    let buttons = values.iter().filter_map(build_button).take(MAX_MENU_ENTRIES).collect();
    Reply::from_content(Content {
        buttons,
        menu: Some(format!("Choose the {}", text::format_plain_label(key))),
        ..Content::text(text)
    })
}

fn build_permissions_menu(current: Permissions, requester: &Principal) -> Reply {
    let allowed = Permissions::ALL.into_iter().filter(|rule| requester.admin || *rule <= current);
    let rules: Vec<&str> = allowed.map(Permissions::as_str).collect();
    let buttons = rules.iter().filter_map(|rule| Button::try_new(rule, format!("/acp permissions {rule}"))).collect();
    let text = format!("Permissions are `{}`. Choose from `{}`.", current.as_str(), rules.join("`, `"));
    Reply::from_content(Content { buttons, ..Content::text(text) })
}
