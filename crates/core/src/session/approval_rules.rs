//! The rules that answer an agent's permission request without a user: `permissions`, `allowCommands`, and a user's
//! "Allow for this turn". Each such answer is recorded.

use std::path::{Component, Path};

use super::approval_view::{RESERVED_UNITS, format_body, get_payload_format, make_paths_relative};
use super::approvals::{MAX_CHOICES, NewApproval};
use super::context::Context;
use super::state::{ApprovalKind, Session};
use super::stored::{AdminGrant, ApprovalTarget};
use crate::agent::profile::Permissions;
use crate::agent::{AgentCommand, ApprovalRequest, ShellCommand};
use crate::chat::conversation::Content;
use crate::config::CommandPattern;
use crate::event::{
    ALLOWED_PREFIX, AUTO_ALLOWED_PREFIX, AUTO_DENIED_PREFIX, ChoiceKind, Event, SANDBOX_ALLOWED_PREFIX,
};
use crate::text;

impl Session {
    pub(super) fn handle_permission_request(&mut self, mut permission: ApprovalRequest, cx: &mut Context) {
        let root = self.get_root_directory();
        make_paths_relative(&mut permission.title, &mut permission.payload, root);
        let find_choice =
            |kind| permission.choices.iter().find(|choice| choice.kind == kind).map(|choice| choice.id.clone());
        let (allow, reject) = (find_choice(ChoiceKind::AllowOnce), find_choice(ChoiceKind::RejectOnce));
        let Some(target) = self.get_approval_target().filter(|_| !permission.choices.is_empty()) else {
            self.record_automatic_answer("Denied, because no user could be asked", &permission, cx);
            return cx.send_command(AgentCommand::Answer { request: permission.request, choice: None });
        };
        if self.profile.options.permissions == Permissions::Deny {
            self.report_automatic_denial(&permission, &target, cx);
            self.set_admin_grant(None);
            return cx.send_command(AgentCommand::Answer { request: permission.request, choice: reject });
        }
        if allow.is_some()
            && let Some((outcome, grant)) = self.find_allowing_rule(&permission, cx)
        {
            self.record_automatic_answer(&outcome, &permission, cx);
            self.set_admin_grant(grant);
            return cx.send_command(AgentCommand::Answer { request: permission.request, choice: allow });
        }
        if permission.choices.len() > MAX_CHOICES {
            let count = permission.choices.len();
            self.post_info(
                format!("Denied the agent's request: it has {count} choices; the limit is {MAX_CHOICES}."),
                cx,
            );
            return cx.send_command(AgentCommand::Answer { request: permission.request, choice: reject });
        }
        let ApprovalRequest { request, title, payload, choices, shell_command: _ } = permission;
        if !self.has_pending_agent_request() {
            self.set_admin_grant(None);
        }
        self.open_approval(
            NewApproval { kind: ApprovalKind::AgentRequest(request), title, payload, choices, hint: None, target },
            cx,
        );
    }

    fn get_root_directory(&self) -> &str {
        self.worktree().map_or(&self.spec.cwd, |worktree| &worktree.path)
    }

    /// Returns how the record of the answer begins, and whether the rule counts as an admin's answer.
    fn find_allowing_rule(
        &mut self,
        permission: &ApprovalRequest,
        cx: &mut Context,
    ) -> Option<(String, Option<AdminGrant>)> {
        let rule = self.profile.options.permissions;
        if rule == Permissions::Allow {
            return Some((AUTO_ALLOWED_PREFIX.into(), Some(AdminGrant::Once)));
        }
        if rule == Permissions::Auto && self.confirm_auto_approval(cx) {
            return Some((SANDBOX_ALLOWED_PREFIX.into(), None));
        }
        // Allowing a request may end plan mode, which only an admin may do.
        if self.profile.admin_limits.requires_plan_mode() {
            return None;
        }
        let pattern = permission.shell_command.as_ref().and_then(|command| self.find_command_pattern(command, cx));
        let source = match pattern {
            Some(pattern) => format!("{} in `allowCommands`", text::format_inline_code(pattern.as_str())),
            None => format!("{} for this turn", text::escape_markdown(self.data.turn.as_ref()?.allowed_by.as_ref()?)),
        };
        Some((format!("{ALLOWED_PREFIX}{source}"), None))
    }

    /// In another directory, the same command would run another project's scripts.
    fn find_command_pattern<'a>(&self, command: &ShellCommand, cx: &Context<'a>) -> Option<&'a CommandPattern> {
        let project = self.find_spawn_project(cx)?;
        let directory = Path::new(&self.spec.cwd).join(command.cwd.as_deref().unwrap_or_default());
        let is_inside = directory.starts_with(self.get_root_directory())
            && directory.components().all(|component| component != Component::ParentDir);
        project.allow_commands.iter().find(|pattern| is_inside && pattern.matches(&command.line))
    }

    fn report_automatic_denial(&mut self, permission: &ApprovalRequest, target: &ApprovalTarget, cx: &mut Context) {
        let notice = format!("ℹ️ {}", self.record_automatic_answer(AUTO_DENIED_PREFIX, permission, cx));
        if let Some(destination) = target.destination.as_ref().filter(|_| !self.coalesce_notice(&notice, cx)) {
            self.end_answer_message(cx);
            let max_units = destination.format.max_len.saturating_sub(RESERVED_UNITS);
            let (body, file) = format_body(&permission.title, permission.payload.as_ref(), false, max_units);
            let content = Content { file, ..Content::text(format!("ℹ️ {AUTO_DENIED_PREFIX}:\n{body}")) };
            self.post_content(destination, "notice", &content, cx);
        }
    }

    /// Records all that an approval would have shown, and returns that text.
    fn record_automatic_answer(&mut self, outcome: &str, permission: &ApprovalRequest, cx: &mut Context) -> String {
        let payload = permission.payload.as_ref().filter(|payload| !payload.text().trim().is_empty());
        let block = payload
            .map(|payload| format!("\n{}", text::format_code_block(get_payload_format(payload).0, payload.text())));
        let title = match payload.is_some_and(|payload| payload.repeats_title(&permission.title)) {
            true => String::new(),
            false => format!(" {}", text::format_inline_code(&permission.title)),
        };
        let text = format!("{outcome}:{title}{}", block.unwrap_or_default());
        let run = self.output_turn_mut().map(|turn| turn.run.clone());
        self.record_event(run.as_ref(), Event::from_notice(&text), cx);
        text
    }
}
