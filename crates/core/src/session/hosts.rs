//! Approvals for the hosts that an agent tries to reach under `network = "allowlist"`.
//!
//! The proxy reports the hosts that connections wait for, and the session sends it the rules that follow from the
//! config, the grants and the answers. Each message is a full snapshot, so resending it after a crash is idempotent.

use std::time::Duration;

use super::approvals::NewApproval;
use super::context::Context;
use super::state::{ApprovalKind, ProcessState, Session, TurnState};
use crate::agent::AgentCommand;
use crate::agent::profile::Permissions;
use crate::config::Sandbox;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::{AUTO_DENIED_PREFIX, ApprovalPayload, Choice, ChoiceKind};
use crate::network::{Endpoint, Host, HostGrant, HostRules, MAX_GRANTS_PER_PROJECT};
use crate::request::Principal;
use crate::{sandbox, text};

/// Further hosts are refused without an approval.
pub(super) const MAX_HOSTS_PER_TURN: usize = 32;
/// How soon a grant or a revocation made elsewhere, on any node, reaches a running agent.
pub(super) const GRANT_REFRESH_INTERVAL: Duration = Duration::from_secs(5);

impl Session {
    /// If `Some`, the caller reads that project's grants and responds with [`Input::HostGrants`](super::Input).
    pub fn get_grant_query(&self) -> Option<&str> {
        let network = &self.data.network;
        (network.has_proxy && network.grants_read_at.is_none()).then(|| self.get_grant_project())
    }

    /// The key under which this session's grants are stored.
    pub(super) fn get_grant_project(&self) -> &str {
        let directory = self.worktree().map_or(&self.spec.cwd, |worktree| &worktree.repository);
        self.get_sandbox_project().unwrap_or(directory)
    }

    fn get_sandbox_project(&self) -> Option<&str> {
        self.profile.sandbox.as_ref().map_or(&self.profile.project, |sandbox| &sandbox.project).as_deref()
    }

    /// What the config says now, which may differ from what the running agent was started with.
    pub(super) fn resolve_sandbox_settings(&self, cx: &Context) -> Sandbox {
        sandbox::resolve_settings(cx.config, &self.spec.agent, self.get_sandbox_project())
    }

    pub(super) fn set_waiting_hosts(&mut self, waiting: Vec<Endpoint>) {
        let has_proxy = self.has_process();
        let network = &mut self.data.network;
        // Another session may have been granted the host since the last read.
        if waiting.iter().any(|endpoint| !network.waiting.contains(endpoint)) {
            network.grants_read_at = None;
        }
        (network.has_proxy, network.waiting) = (has_proxy, waiting);
    }

    pub(super) fn set_host_grants(&mut self, grants: Vec<Host>, cx: &Context) {
        (self.data.network.grants, self.data.network.grants_read_at) = (grants, Some(cx.now));
    }

    pub(super) fn has_pending_host_approval(&self) -> bool {
        self.data.pending_approvals.iter().any(|pending| pending.kind.is_host())
    }

    /// An answer lasts until its turn ends.
    pub(super) fn clear_host_answers(&mut self, cx: &mut Context) {
        self.cancel_approvals(|pending| pending.kind.is_host(), cx);
        self.data.network.approved.clear();
        self.data.network.denied.clear();
    }

    pub(super) fn advance_hosts(&mut self, cx: &mut Context) {
        if !self.data.network.has_proxy {
            return;
        }
        let rules = self.build_host_rules(cx);
        self.cancel_approvals(
            |pending| matches!(&pending.kind, ApprovalKind::Host(requested) if rules.allows(requested)),
            cx,
        );
        if rules.can_ask && self.data.network.grants_read_at.is_some() {
            for endpoint in self.data.network.waiting.clone() {
                if !rules.allows(&endpoint) && !rules.denied.contains(&endpoint.host) {
                    self.request_host_approval(endpoint, cx);
                }
            }
        }
        let (rules, has_approval) = (self.build_host_rules(cx), self.has_pending_host_approval());
        let network = &mut self.data.network;
        if has_approval || !network.grants.is_empty() {
            network.grants_read_at.take_if(|read_at| cx.check_deadline(*read_at + GRANT_REFRESH_INTERVAL));
        }
        if network.sent_rules.as_ref() != Some(&rules) {
            network.sent_rules = Some(rules.clone());
            cx.send_command(AgentCommand::SetHostRules(rules));
        }
    }

    fn build_host_rules(&self, cx: &Context) -> HostRules {
        let network = &self.data.network;
        let state = self.data.turn.as_ref().map(|turn| &turn.state);
        HostRules {
            listed: self.resolve_sandbox_settings(cx).allowed_hosts,
            approved: network.grants.iter().chain(&network.approved).cloned().collect(),
            denied: network.denied.clone(),
            can_ask: matches!(self.data.process, ProcessState::Ready(_))
                && matches!(state, Some(TurnState::Sent { .. } | TurnState::Working))
                && network.approved.len() + network.denied.len() < MAX_HOSTS_PER_TURN,
        }
    }

    /// `auto` and `allow` do not apply: they rely on the allowlist.
    fn request_host_approval(&mut self, endpoint: Endpoint, cx: &mut Context) {
        let is_same_host =
            |kind: &ApprovalKind| matches!(kind, ApprovalKind::Host(requested) if requested.host == endpoint.host);
        if self.data.pending_approvals.iter().any(|pending| is_same_host(&pending.kind)) {
            return;
        }
        // Formatted as code, since a platform would fetch a preview of a host name in plain text.
        let address = cx.redact(&endpoint.to_string());
        if self.profile.options.permissions == Permissions::Deny {
            self.data.network.denied.push(endpoint.host);
            self.end_answer_message(cx);
            return self.post_info(
                format!("{AUTO_DENIED_PREFIX}: a connection to {}", text::format_inline_code(&address)),
                cx,
            );
        }
        let Some(target) = self.get_approval_target() else { return self.data.network.denied.push(endpoint.host) };
        let choices = [
            ("once", "Allow for this turn", ChoiceKind::AllowOnce),
            ("always", "Always for this project", ChoiceKind::AllowAlways),
            ("deny", "Deny", ChoiceKind::RejectOnce),
        ];
        let new_approval = NewApproval {
            kind: ApprovalKind::Host(endpoint),
            title: "Network access to an unlisted host".into(),
            payload: Some(ApprovalPayload::Host(address)),
            choices: choices.map(|(id, label, kind)| Choice { id: id.into(), label: label.into(), kind }).into(),
            hint: None,
            target,
        };
        self.open_approval(new_approval, cx);
    }

    pub(super) fn check_grant_capacity(&self) -> Result<(), UserError> {
        if self.data.network.grants.len() < MAX_GRANTS_PER_PROJECT {
            return Ok(());
        }
        let cause = format!("This project has reached its limit of {MAX_GRANTS_PER_PROJECT} allowed hosts.");
        let fix = "Allow the host for this turn, or revoke another with `/acp hosts revoke`.";
        Err(UserError::new(Code::LimitReached, cause, fix))
    }

    /// `choice` is `None` if the approval was cancelled. `user` is `None` if no user answered it.
    pub(super) fn apply_host_answer(
        &mut self,
        host: Host,
        choice: Option<ChoiceKind>,
        user: Option<&Principal>,
        cx: &mut Context,
    ) {
        match (choice, user) {
            (Some(ChoiceKind::AllowAlways), Some(user)) => {
                let (project, granted_by) = (self.get_grant_project().into(), user.name.clone());
                cx.write(Write::HostGrant(HostGrant { project, host: host.clone(), granted_by, granted_at: cx.now }));
                self.data.network.grants.push(host);
            }
            (Some(ChoiceKind::AllowOnce), Some(_)) => self.data.network.approved.push(host),
            (Some(_), _) => self.data.network.denied.push(host),
            (None, _) => {}
        }
    }
}
