//! Several users in one session: naming each prompt's sender to the agent, asides, and co-owners.

use super::context::Context;
use super::state::Session;
use crate::access::grant::{format_user, parse_user};
use crate::access::users::find_user;
use crate::chat::attachment::PromptAttachments;
use crate::chat::content::sanitize_name;
use crate::chat::conversation::ConversationRef;
use crate::command::{MemberCommand, UserArgument};
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::Event;
use crate::id::MessageId;
use crate::request::{Principal, Reply, RequestContext};
use crate::run::Prompt;

/// The scope of the idempotency key of a child session's report.
pub const CHILD_REPORT_SCOPE: &str = "report";
/// The scope of the idempotency key of a prompt to fix a pull request.
pub(super) const PULL_REQUEST_SCOPE: &str = "pull-request";
const MAX_CO_OWNERS: usize = 20;

impl Session {
    /// Also returns `true` for a co-owner.
    pub(super) fn is_owner_or_admin(&self, requester: &Principal) -> bool {
        requester.is_owner_or_admin(&self.spec.owner) || self.profile.has_co_owner(&requester.id())
    }

    pub(super) fn record_aside(&mut self, request: &RequestContext, text: &str, cx: &mut Context) -> Reply {
        if let Some(origin) = &request.origin {
            self.data.asides.push(origin.message.clone(), format_sender(&request.requester, cx), &cx.redact(text));
            cx.effects.dirty = true;
        }
        Reply::silent()
    }

    pub(super) fn revise_aside(
        &mut self,
        conversation: &ConversationRef,
        message: &MessageId,
        text: Option<&str>,
        cx: &mut Context,
    ) {
        if self.is_bound_to(conversation) && !self.data.asides.is_empty() {
            let text = text.map(|text| cx.redact(text));
            cx.effects.dirty |= self.data.asides.apply_revision(message, text.as_deref());
        }
    }

    /// Appends the pending asides and the sender to the `attachments` of a turn's `prompt`.
    pub(super) fn append_participants(&mut self, prompt: &Prompt, attachments: &mut PromptAttachments, cx: &Context) {
        if is_agent_command(&prompt.text) {
            self.data.asides.unmark_quoted();
        } else {
            self.data.asides.append_to(attachments);
        }
        self.append_sender(prompt, attachments, cx);
    }

    /// The sender is named from the first time that anyone but the owner takes part. Its line comes last, so that no
    /// user's text can follow it.
    pub(super) fn append_sender(&mut self, prompt: &Prompt, attachments: &mut PromptAttachments, cx: &Context) {
        let has_others = prompt.requester.id() != self.spec.owner || !self.data.asides.is_empty();
        if is_generated(prompt) || is_agent_command(&prompt.text) || !(has_others || self.data.names_senders) {
            return;
        }
        let mut line = format!("This prompt is from {}.", format_sender(&prompt.requester, cx));
        if !std::mem::replace(&mut self.data.names_senders, true) {
            line += &format!(" Any earlier ones were from the session's owner ({}).", self.spec.owner);
        }
        attachments.append_paragraph(&line);
    }

    pub(super) fn handle_owners_command(
        &mut self,
        request: &RequestContext,
        command: MemberCommand,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let text = match command {
            MemberCommand::List => return Ok(Reply::from_text(self.format_owners())),
            MemberCommand::Add(user) => self.add_co_owner(&request.requester, user, cx)?,
            MemberCommand::Remove(user) => self.remove_co_owner(&request.requester, &user, cx)?,
        };
        let principal_ids = self.profile.co_owners.keys().cloned().collect();
        cx.write(Write::CoOwners { session: self.key.clone(), principal_ids });
        self.record_event(None, Event::from_notice(&text), cx);
        Ok(self.post_and_reply(request, &text, cx))
    }

    fn add_co_owner(&mut self, requester: &Principal, user: UserArgument, cx: &Context) -> Result<String, UserError> {
        self.require_first_owner(requester)?;
        let id = parse_principal_id(&user, requester, cx)?;
        let shown_user = format_user(&id, &user.name);
        if id == self.spec.owner {
            let cause = format!("{shown_user} owns this session already.");
            return Err(UserError::new(Code::InvalidCommand, cause, "Name another user."));
        }
        if self.profile.co_owners.len() >= MAX_CO_OWNERS && !self.profile.has_co_owner(&id) {
            let cause = format!("A session can have at most {MAX_CO_OWNERS} co-owners.");
            return Err(UserError::new(Code::LimitReached, cause, "Remove one with `/acp owners remove`."));
        }
        self.profile.co_owners.insert(id, user.name);
        Ok(format!("{shown_user} is now a co-owner of this session."))
    }

    fn remove_co_owner(
        &mut self,
        requester: &Principal,
        user: &UserArgument,
        cx: &Context,
    ) -> Result<String, UserError> {
        let id = parse_principal_id(user, requester, cx)?;
        if id != requester.id() {
            self.require_first_owner(requester)?;
        }
        let name = self.profile.co_owners.remove(&id).ok_or_else(|| {
            let cause = format!("{} is not a co-owner of this session.", format_user(&id, &user.name));
            UserError::new(Code::InvalidCommand, cause, "`/acp owners` lists them.")
        })?;
        Ok(format!("{} is no longer a co-owner of this session.", format_user(&id, &name)))
    }

    fn require_first_owner(&self, requester: &Principal) -> Result<(), UserError> {
        if requester.is_owner_or_admin(&self.spec.owner) {
            return Ok(());
        }
        let cause = "A co-owner may not add or remove other co-owners.";
        Err(UserError::new(Code::PolicyRejected, cause, "Ask the session's owner or an admin."))
    }

    fn format_owners(&self) -> String {
        let co_owners =
            self.profile.format_co_owners().unwrap_or_else(|| "none. `/acp owners add USER` adds one.".into());
        let owner = format_user(&self.spec.owner, self.profile.owner_name.as_deref().unwrap_or_default());
        format!("**Owner** {owner}\n**Co-owners** {co_owners}")
    }
}

fn parse_principal_id(user: &UserArgument, requester: &Principal, cx: &Context) -> Result<String, UserError> {
    let (account, user_id) = parse_user(&user.id, requester, |account| cx.accounts.contains_key(account))?;
    Ok(format!("{account}:{user_id}"))
}

/// Users choose their own display names, so the id follows, with the user's name in `acp.users` if they have one.
fn format_sender(sender: &Principal, cx: &Context) -> String {
    let id = sender.id();
    let configured_name = find_user(cx.config, &id).map(|(name, _)| format!(", user {name}")).unwrap_or_default();
    format!("\"{}\" ({id}{configured_name})", sanitize_name(&sender.name))
}

/// Such a prompt runs on a user's behalf, but that user did not write it.
fn is_generated(prompt: &Prompt) -> bool {
    let scope = prompt.idempotency_key.split_once('/').map(|(scope, _)| scope);
    scope.is_some_and(|scope| [CHILD_REPORT_SCOPE, PULL_REQUEST_SCOPE].contains(&scope))
}

/// An agent takes all that follows its slash command as the arguments. A path such as `/etc/hosts` is no command.
pub(super) fn is_agent_command(text: &str) -> bool {
    let name = text.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
    name.is_some_and(|name| !name.is_empty() && !name.contains(['/', '*']))
}
