//! The rules for a new session: its thread, project, agent, directory, label and node.

use std::path::PathBuf;

use super::initial_options::{authorize_permissions, build_initial_profile};
use crate::access::policy::{self, Operation};
use crate::access::roots::{CallerKind, WorkspaceRoots};
use crate::agent::profile::{Checkout, ParentLink, Profile};
use crate::chat::binding::Binding;
use crate::chat::conversation::{Conversation, ConversationKind, ConversationRef, Destination};
use crate::command::{self, Spawn, ThreadMode};
use crate::config::{Account, Acp, Project};
use crate::error::{Code, UserError};
use crate::id::{AgentId, BackendId, ConversationId, SessionKey};
use crate::request::{IdempotencyKey, InputKind, Origin, RequestContext};
use crate::session::{BindTarget, MAX_PROMPT_BYTES, Session, SessionSpec, SpawnParams};
use crate::text;
use crate::time::Timestamp;
use crate::workspace::source::{StartPoint, validate_refs};

/// Spawn parameters that come from the caller's context rather than from the command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpawnContext {
    /// The working directory, unless the command names a directory or a project. Already validated.
    pub cwd: Option<String>,
    pub parent_link: Option<ParentLink>,
}

pub fn get_caller_kind(request: &RequestContext) -> CallerKind {
    if request.origin.is_some() { CallerKind::Platform } else { CallerKind::Operator }
}

/// `account` is that of the request's origin. `predicted_thread` is the id that a thread on its message would get.
pub fn choose_bind_target(
    acp: &Acp,
    account: Option<&Account>,
    request: &RequestContext,
    thread_mode: ThreadMode,
    predicted_thread: Option<ConversationId>,
) -> Result<BindTarget, UserError> {
    if thread_mode == ThreadMode::Here {
        request.require_bindable_origin()?;
    }
    let Some((origin, account)) = request.origin.as_ref().zip(account).filter(|_| thread_mode != ThreadMode::Off)
    else {
        return Ok(BindTarget::Unbound);
    };
    policy::check_enabled(acp, Operation::Bind(account))?;
    Ok(match origin.input_kind {
        _ if thread_mode == ThreadMode::Here || !origin.conversation.kind.can_have_threads() => BindTarget::Here,
        InputKind::Typed => BindTarget::ThreadOnMessage(predicted_thread),
        InputKind::Interaction => BindTarget::ThreadOnNewMessage,
    })
}

/// `bound_session` is the session of the conversation that the request came from.
pub fn check_thread_is_free(bind_target: &BindTarget, bound_session: Option<&SessionKey>) -> Result<(), UserError> {
    let (BindTarget::Here, Some(session)) = (bind_target, bound_session) else { return Ok(()) };
    let cause = format!("This thread is already bound to session `{session}`.");
    Err(UserError::new(Code::SessionBusy, cause, "Use `/new` to reset its context, or `/acp close` it first."))
}

/// `holder` is the open session that has `label`, if there is one.
pub fn check_label(label: &str, holder: Option<&SessionKey>) -> Result<(), UserError> {
    command::validate_label(label)?;
    let Some(session) = holder else { return Ok(()) };
    let cause = format!("Session `{session}` already has the label {}.", text::format_inline_code(label));
    Err(UserError::new(Code::InvalidCommand, cause, "Choose another label, or close that session."))
}

/// Whether the session will use `caller_cwd`. That directory exists only on the caller's node, unless storage is shared.
pub fn uses_caller_cwd(spawn: &Spawn, caller_cwd: Option<&str>) -> bool {
    caller_cwd.is_some() && spawn.cwd.is_none() && spawn.project.is_none()
}

/// A spawn command with the defaults of its project and its caller applied.
#[derive(Clone, Debug)]
pub struct SpawnOptions {
    /// `None` for the default agent.
    pub agent: Option<String>,
    pub uses_worktree: bool,
    spawn: Spawn,
    context: SpawnContext,
    /// Its name and directory.
    project: Option<(String, PathBuf)>,
    caller_kind: CallerKind,
    profile: Profile,
}

impl SpawnOptions {
    pub fn resolve(
        acp: &Acp,
        request: &RequestContext,
        spawn: Spawn,
        context: SpawnContext,
    ) -> Result<Self, UserError> {
        let uses_default = !uses_caller_cwd(&spawn, context.cwd.as_deref());
        let default_project = acp.default_project.as_ref().and_then(|name| acp.projects.get_key_value(name));
        let project =
            find_project(acp, spawn.project.as_deref(), request)?.or(default_project.filter(|_| uses_default));
        let uses_worktree = decide_worktree(&spawn, project.map(|(_, project)| project))?;
        let default_permissions = acp.get_default_permissions(project.map(|(_, project)| project));
        authorize_permissions(spawn.permissions, default_permissions, &request.requester)?;
        let project_agent = project.and_then(|(_, project)| project.agent.as_ref()).map(ToString::to_string);
        Ok(Self {
            agent: spawn.agent.clone().or(project_agent),
            uses_worktree,
            project: project.map(|(name, project)| (name.clone(), project.cwd.clone())),
            caller_kind: get_caller_kind(request),
            profile: build_initial_profile(&spawn, &request.requester)?,
            spawn,
            context,
        })
    }

    pub fn spawn(&self) -> &Spawn {
        &self.spawn
    }

    pub fn project_name(&self) -> Option<&str> {
        self.project.as_ref().map(|(name, _)| name.as_str())
    }

    pub fn label(&self) -> Option<&str> {
        self.spawn.label.as_deref()
    }

    /// For an agent that could not be resolved: the user may have meant its name as the first word of the prompt.
    pub fn explain_agent_error(&self, mut error: UserError, is_known_agent: impl Fn(&str) -> bool) -> UserError {
        if self.spawn.prompt.is_some() && self.spawn.agent.as_deref().is_some_and(|name| !is_known_agent(name)) {
            error.fix += " If that word starts the prompt, put `--` before it.";
        }
        error
    }

    pub fn resolve_cwd(&self, roots: &WorkspaceRoots) -> Result<String, UserError> {
        match &self.context.cwd {
            Some(cwd) if uses_caller_cwd(&self.spawn, Some(cwd)) => Ok(cwd.clone()),
            _ => {
                let project_directory = self.project.as_ref().map(|(_, directory)| directory.as_path());
                roots.resolve(project_directory, self.spawn.cwd.as_deref(), self.caller_kind)
            }
        }
    }

    /// `checkout` is `None` outside a git repository.
    pub fn into_params(
        self,
        request: &RequestContext,
        bind_target: BindTarget,
        agent: AgentId,
        backend: BackendId,
        cwd: String,
        checkout: Option<Checkout>,
    ) -> SpawnParams {
        let Spawn { permissions, mode, label, prompt, .. } = self.spawn;
        let account = request.origin.as_ref().map(|origin| origin.destination.conversation.account.clone());
        let spec = SessionSpec { agent, backend, mode, cwd, label, owner: request.requester.id(), account };
        let (project, parent_link) = (self.project.map(|(name, _)| name), self.context.parent_link);
        SpawnParams {
            permissions,
            spec,
            profile: Profile { project, checkout, parent_link, ..self.profile },
            bind_target,
            prompt,
            forge_source: None,
            delegation: None,
        }
    }
}

/// An agent's request for a child session.
pub struct ChildRequest {
    pub key: IdempotencyKey,
    pub digest: Option<String>,
    /// `None` for the parent's agent.
    pub agent: Option<String>,
    pub prompt: String,
}

/// A child runs as the user who prompted its parent's turn, in a new thread of the same channel. `child_count` children
/// were spawned before.
pub fn plan_child(
    acp: &Acp,
    parent: &Session,
    child_count: usize,
    ChildRequest { key, digest, agent, prompt }: ChildRequest,
    now: Timestamp,
) -> Result<(RequestContext, Spawn, SpawnContext), UserError> {
    if prompt.trim().is_empty() || prompt.len() > MAX_PROMPT_BYTES {
        let cause = format!("The prompt is empty, or longer than {MAX_PROMPT_BYTES} bytes.");
        return Err(UserError::new(Code::InvalidCommand, cause, "Describe the new agent's task in `prompt`."));
    }
    // A child whose prompt is refused would never report back.
    policy::check_enabled(acp, Operation::Dispatch)?;
    let (requester, binding, parent_link) = parent.authorize_child_spawn(child_count, &acp.tools)?;
    let origin = build_channel_origin(binding, now);
    let worktree = parent.profile.checkout.as_ref().and_then(|checkout| checkout.worktree.as_ref());
    let is_untrusted = worktree.is_some_and(|worktree| worktree.source.is_untrusted);
    let spawn = Spawn {
        agent: agent.or(Some(parent.spec.agent.to_string())),
        worktree: Some(worktree.is_some()),
        base: worktree.map(|_| "HEAD".into()),
        start: StartPoint { is_untrusted, ..StartPoint::default() },
        prompt: Some(prompt),
        ..Spawn::default()
    };
    let context = SpawnContext { cwd: Some(parent.spec.cwd.clone()), parent_link: Some(parent_link) };
    Ok((RequestContext { digest, ..RequestContext::new(key, requester, Some(origin)) }, spawn, context))
}

/// The origin of a spawn whose thread is created beside that of `binding`.
pub(super) fn build_channel_origin(binding: &Binding, now: Timestamp) -> Origin {
    let conversation = ConversationRef { account: binding.account.clone(), conversation_id: binding.channel.clone() };
    let kind = ConversationKind::for_thread_parent(binding.is_in_direct_thread);
    let channel = Conversation { id: binding.channel.clone(), kind };
    Origin::synthetic(Destination { conversation, format: binding.format }, channel, now)
}

/// `--base` and `--branch` imply a worktree, and so does a project that has no checkout.
fn decide_worktree(spawn: &Spawn, project: Option<&Project>) -> Result<bool, UserError> {
    validate_refs(spawn.base.as_deref(), spawn.branch.as_deref())?;
    let reason = match project {
        _ if spawn.base.is_some() || spawn.branch.is_some() => "`--base` and `--branch` apply to a worktree",
        Some(Project { url: Some(_), .. }) => "A project that is cloned from a `url` has only worktrees",
        _ => return Ok(spawn.worktree.unwrap_or(project.is_some_and(|project| project.worktree))),
    };
    if spawn.worktree == Some(false) {
        return Err(UserError::new(Code::InvalidCommand, format!("{reason}."), "Remove `--worktree=no`."));
    }
    Ok(true)
}

/// Returns the project called `requested_name`, or else the default project of the request's channel.
fn find_project<'a>(
    acp: &'a Acp,
    requested_name: Option<&str>,
    request: &RequestContext,
) -> Result<Option<(&'a String, &'a Project)>, UserError> {
    let Some(requested_name) = requested_name else {
        let Some(conversation) = request.origin.as_ref().map(|origin| &origin.conversation) else { return Ok(None) };
        let find_by_channel = |channel| acp.projects.iter().find(|(_, project)| project.channels.contains(channel));
        let parent = conversation.kind.get_parent();
        return Ok(find_by_channel(&conversation.id).or_else(|| find_by_channel(parent?)));
    };
    acp.projects.iter().find(|(name, _)| name.eq_ignore_ascii_case(requested_name)).map(Some).ok_or_else(|| {
        let names: Vec<String> = acp.projects.keys().map(|name| text::format_inline_code(name)).collect();
        let fix = match names.is_empty() {
            true => "The operator can add one under `acp.projects`.".into(),
            false => format!("Choose from {}.", names.join(", ")),
        };
        UserError::new(
            Code::InvalidCommand,
            format!("There is no project named {}.", text::format_inline_code(&text::truncate(requested_name, 64))),
            fix,
        )
    })
}
