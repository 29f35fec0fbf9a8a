//! `/acp race`: several agents get one prompt, each in a worktree of its own, and a user keeps one result.

use super::context::Context;
use super::delegation_state::{ChildSpawn, DelegationJobKind, DelegationRequest};
use super::lifecycle::CloseNotice;
use super::queue::{check_prompt_allowed, format_quote};
use super::state::Session;
use crate::access::policy::{self, Operation};
use crate::chat::binding::Binding;
use crate::chat::conversation::{Button, Content, Conversation, ConversationKind};
use crate::config::Acp;
use crate::delegation::{
    Contender, ContenderResult, DelegationMessage, Dismissal, Race, RaceState, RoleKind, check_contender_count,
    format_race_table,
};
use crate::error::{Code, UserError};
use crate::id::{AgentId, SessionKey};
use crate::request::{InputKind, Origin, Principal, Reply, RequestContext};
use crate::text;

/// A mention needs room in its message.
const MAX_NOTIFYING_UNITS: usize = 1500;

/// The checks on a new race that do not depend on a session's state.
pub fn check_race(config: &Acp, agent_count: usize, prompt: &str, is_in_repository: bool) -> Result<(), UserError> {
    policy::check_enabled(config, Operation::Spawn)?;
    check_prompt_allowed(config, prompt)?;
    check_contender_count(agent_count)?;
    let max_count = config.max_concurrent_sessions.get();
    if prompt.trim().is_empty() {
        let fix = "Put it after the agents: `/acp race claude,codex PROMPT`.";
        Err(UserError::new(Code::InvalidCommand, "The race has no prompt.", fix))
    } else if agent_count > max_count {
        let cause =
            format!("A race of {agent_count} agents exceeds `acp.maxConcurrentSessions`, which is {max_count}.");
        Err(UserError::new(Code::LimitReached, cause, "Name fewer agents, or raise that limit."))
    } else if !is_in_repository {
        let cause = "A race gives each agent a git worktree, and this directory is not in a git repository.";
        Err(UserError::new(Code::UnsupportedControl, cause, "Run `git init` there and commit, or choose a project."))
    } else {
        Ok(())
    }
}

impl Session {
    /// The gateway has resolved `agents`.
    pub(super) fn start_race(
        &mut self,
        request: &RequestContext,
        agents: Vec<String>,
        prompt: String,
        cx: &mut Context,
    ) -> Result<String, UserError> {
        check_race(cx.config, agents.len(), &prompt, self.profile.checkout.is_some())?;
        self.require_no_role()?;
        if self.has_runs() {
            return Err(policy::session_busy_error(&self.key, "A race"));
        }
        if self.profile.race.as_ref().is_some_and(|race| race.is_undecided() || race.state == RaceState::Keeping) {
            let fix = "Send `/acp race keep AGENT` or `/acp race discard` first.";
            return Err(UserError::new(Code::SessionBusy, "This session's last race is not decided yet.", fix));
        }
        let (number, user) = self.begin_delegation(request);
        self.data.delegation.race_user = user;
        let (prompt, mut contenders) = (Self::build_child_prompt(request, prompt), Vec::new());
        // Nobody in the thread has seen a prompt that came through a slash command or the API.
        let is_typed = request.origin.as_ref().is_some_and(|origin| origin.input_kind == InputKind::Typed);
        if !(is_typed && self.is_request_from_thread(request)) {
            self.post_delegation_message(number, "race-prompt", &Content::text(format_quote(&prompt, cx)), cx);
        }
        for (index, agent) in agents.into_iter().map(AgentId::from).enumerate() {
            contenders.push(Contender { agent: agent.clone(), session: None, result: None });
            let spawn = ChildSpawn { number, index, agent, prompt: prompt.clone(), kind: RoleKind::Contender };
            self.queue_delegation_job(DelegationJobKind::Spawn(Box::new(spawn)), cx);
        }
        self.profile.race = Some(Race { number, state: RaceState::Running, kept: None, contenders });
        let progress = self.render_race_progress();
        self.announce_delegation(number, "race", &progress, cx);
        Ok(progress.text)
    }

    pub(super) fn post_race_progress(&self, cx: &mut Context) {
        if let Some(race) = self.profile.race.as_ref().filter(|race| race.state == RaceState::Running) {
            self.post_delegation_message(race.number, "race", &self.render_race_progress(), cx);
        }
    }

    pub(super) fn record_result(
        &mut self,
        number: u64,
        index: usize,
        child: Option<SessionKey>,
        result: ContenderResult,
        cx: &mut Context,
    ) {
        let Some(race) = self.profile.race.as_mut().filter(|race| race.number == number) else { return };
        let Some(contender) = race.contenders.get_mut(index).filter(|contender| contender.result.is_none()) else {
            return;
        };
        (contender.session, contender.result) = (child, Some(result));
        if race.state == RaceState::Running {
            self.update_race(cx);
        }
    }

    /// Shows the progress of a running race, and its table once every contender has a result.
    fn update_race(&mut self, cx: &mut Context) {
        let Some(race) = &mut self.profile.race else { return };
        race.update_state();
        let (number, is_finished) = (race.number, race.state == RaceState::Finished);
        if !is_finished {
            return self.announce_delegation(number, "race", &self.render_race_progress(), cx);
        }
        if !race.contenders.iter().any(Contender::is_keepable) {
            return self.end_race(Dismissal::Discard, "No contender has a result to keep.", cx);
        }
        self.post_delegation_message(number, "race", &self.render_race_progress(), cx);
        let mut results = self.render_race_results();
        let has_room = text::length(&results.text) <= MAX_NOTIFYING_UNITS;
        results.notify = self.data.delegation.race_user.clone().filter(|_| has_room);
        self.announce_delegation(number, "race-results", &results, cx);
    }

    fn require_undecided_race(&mut self, number: Option<u64>) -> Result<&mut Race, UserError> {
        let cause = match &mut self.profile.race {
            Some(race) if number.is_some_and(|number| number != race.number) => {
                "That is no longer the session's last race."
            }
            Some(race) if race.is_undecided() => return Ok(race),
            Some(_) => "The race is already decided.",
            None => return Err(no_race_error()),
        };
        Err(UserError::new(Code::InvalidCommand, cause, "`/acp race` shows the last race."))
    }

    pub(super) fn show_race(&self, request: &RequestContext) -> Result<Reply, UserError> {
        self.profile.race.as_ref().ok_or_else(no_race_error)?;
        let results = self.render_race_results();
        Ok(if request.origin.is_some() { Reply::from_content(results) } else { Reply::from_text(results.text) })
    }

    /// Each contender still reports what it has changed so far.
    pub(super) fn stop_race(&mut self, number: Option<u64>, cx: &mut Context) -> Result<String, UserError> {
        let race = self.require_undecided_race(number)?;
        if race.state == RaceState::Finished {
            let fix = "Send `/acp race keep AGENT` or `/acp race discard`.";
            return Err(UserError::new(Code::InvalidCommand, "Every contender has already finished.", fix));
        }
        let (number, mut running_children) = (race.number, Vec::new());
        for contender in race.contenders.iter_mut().filter(|contender| contender.result.is_none()) {
            match &contender.session {
                Some(child) => running_children.push(child.clone()),
                None => contender.result = Some(ContenderResult::default()),
            }
        }
        self.remove_queued_spawns(number);
        running_children.into_iter().for_each(|child| self.queue_dismissal(child, Dismissal::Stop, cx));
        self.update_race(cx);
        Ok("The race is stopping.".into())
    }

    pub(super) fn discard_race(&mut self, number: Option<u64>, cx: &mut Context) -> Result<String, UserError> {
        self.require_undecided_race(number)?;
        let text = "Every result is discarded.";
        self.end_race(Dismissal::Discard, text, cx);
        Ok(text.into())
    }

    /// Nobody has rejected the results, so their worktrees stay.
    pub(super) fn abandon_race(&mut self, cx: &mut Context) {
        if self.profile.race.as_ref().is_some_and(Race::is_undecided) {
            let text = "The session closed before a result was kept. `threadbound worktrees` lists those with changes.";
            self.end_race(Dismissal::Close, text, cx);
        }
    }

    pub(super) fn keep_contender(
        &mut self,
        request: &RequestContext,
        name: &str,
        number: Option<u64>,
        cx: &mut Context,
    ) -> Result<String, UserError> {
        let race = self.require_undecided_race(number)?;
        let index = race.find_contender(name)?;
        let (contender, name) = (&race.contenders[index], text::escape_markdown(&race.format_contender_name(index)));
        let Some(target) = contender.session.clone().filter(|_| contender.is_keepable()) else {
            let (problem, fix) = match contender.result {
                Some(_) => ("has no result to keep", "Keep another, or send `/acp race discard`."),
                None => ("is still running", "Wait for it, or send `/acp race stop`."),
            };
            return Err(UserError::new(Code::InvalidCommand, format!("The contender {name} {problem}."), fix));
        };
        if self.binding.is_some() {
            self.require_no_runs("Keeping a result")?;
            self.authorize_unbinding(&request.requester)?;
            self.data.delegation.destination = self.thread_destination();
        }
        let race = self.require_undecided_race(None)?;
        (race.state, race.kept) = (RaceState::Keeping, Some(index));
        let text = format!("Keeping the result of **{name}**, which continues as session `{target}`.");
        let (requester, thread) = (request.requester.clone(), self.binding.clone().map(Box::new));
        self.queue_delegation_job(DelegationJobKind::Keep { target, requester, thread }, cx);
        Ok(text)
    }

    pub(super) fn build_keep_request(
        &self,
        request: RequestContext,
        target: SessionKey,
        requester: Principal,
        thread: Option<&Binding>,
    ) -> DelegationRequest {
        let build_transfer = |binding: &Binding| {
            let destination = binding.destination()?;
            let id = destination.conversation.conversation_id.clone();
            let kind = match (id == binding.channel, binding.is_in_direct_thread) {
                (true, _) => ConversationKind::Direct,
                (false, true) => ConversationKind::DirectThread { parent: binding.channel.clone() },
                (false, false) => ConversationKind::Thread { parent: binding.channel.clone() },
            };
            let origin = Origin::synthetic(destination, Conversation { id, kind }, self.data.decided_at);
            let mut key = request.key.clone();
            key.key += ".thread";
            Some(Box::new(RequestContext::new(key, requester, Some(origin))))
        };
        let transfer = thread.and_then(build_transfer);
        let message = DelegationMessage::Dismiss(Dismissal::Keep);
        DelegationRequest::Keep { transfer, request, target, message }
    }

    /// After an `error`, the race is undecided again and no contender has been discarded.
    pub(super) fn finish_keep(&mut self, error: Option<UserError>, cx: &mut Context) {
        let Some(race) = self.profile.race.as_mut().filter(|race| race.state == RaceState::Keeping) else { return };
        let Some(index) = race.kept else { return };
        if let Some(error) = error {
            race.kept = None;
            race.update_state();
            return if self.is_closed() { self.abandon_race(cx) } else { self.announce_delegation_error(&error, cx) };
        }
        let name = text::escape_markdown(&race.format_contender_name(index));
        let session = race.contenders[index].session.as_ref().map(ToString::to_string).unwrap_or_default();
        let text = format!("Kept the result of **{name}**, as session `{session}`. The other results are discarded.");
        self.end_race(Dismissal::Discard, &text, cx);
        if self.is_unused_race_host() && self.binding.is_none() {
            self.close(CloseNotice::Silent, cx);
        }
    }

    /// It has nothing that a user would return to.
    pub(super) fn is_unused_race_host(&self) -> bool {
        let is_decided = self.profile.race.as_ref().is_some_and(|race| race.kept.is_some());
        self.data.delegation.is_race_host && self.data.run_count == 0 && is_decided
    }

    /// Dismisses every contender that is not kept, and ends the table with `conclusion`.
    fn end_race(&mut self, dismissal: Dismissal, conclusion: &str, cx: &mut Context) {
        let Some(race) = &mut self.profile.race else { return };
        race.state = if race.kept.is_some() { RaceState::Kept } else { RaceState::Discarded };
        for contender in &mut race.contenders {
            contender.result.get_or_insert_default();
        }
        let race = race.clone();
        self.remove_queued_spawns(race.number);
        let others = race.contenders.iter().enumerate().filter(|(index, _)| race.kept != Some(*index));
        for child in others.filter_map(|(_, contender)| contender.session.clone()) {
            self.queue_dismissal(child, dismissal.clone(), cx);
        }
        if !self.is_closed() {
            self.post_delegation_message(race.number, "race", &self.render_race_progress(), cx);
            let results = Content::text(format!("{}\n\n{conclusion}", format_race_table(&race)));
            self.announce_delegation(race.number, "race-results", &results, cx);
        }
    }

    fn build_race_button(&self, label: &str, race: &Race, action: &str, argument: &str) -> Option<Button> {
        self.build_delegation_button(label, "race", race.number, &[("agents", action), ("prompt", argument)])
    }

    fn render_race_progress(&self) -> Content {
        let Some(race) = &self.profile.race else { return Content::default() };
        let format_name = |index| format!("**{}**", text::escape_markdown(&race.format_contender_name(index)));
        let names = (0..race.contenders.len()).map(format_name).collect::<Vec<_>>().join(", ");
        if race.state != RaceState::Running {
            return Content::text(format!("🏁 Race: {names}"));
        }
        let finished_count = race.contenders.iter().filter(|contender| contender.result.is_some()).count();
        let text = format!("🏁 Race: {names} · {finished_count} of {} finished…", race.contenders.len());
        Content {
            buttons: self.build_race_button("Stop", race, "stop", "").into_iter().collect(),
            ..Content::text(text)
        }
    }

    fn render_race_results(&self) -> Content {
        let Some(race) = &self.profile.race else { return Content::default() };
        let mut content = Content::text(format_race_table(race));
        let sessions = race.contenders.iter().enumerate().filter(|(_, contender)| contender.is_keepable());
        for (index, session) in sessions.filter_map(|(index, contender)| Some((index, contender.session.as_ref()?))) {
            let name = race.format_contender_name(index);
            let escaped_name = text::escape_markdown(&name);
            if race.is_undecided() {
                let row = (index + 1).to_string();
                content.text += &format!(
                    "\n\n**{escaped_name}**: `/acp diff session --session {session}` shows it, and `/acp race keep {row}` keeps it."
                );
                content.buttons.extend(self.build_race_button(&format!("Keep {name}"), race, "keep", &row));
            } else if race.kept == Some(index) {
                content.text += &format!("\n\nThe result of **{escaped_name}** was kept, as session `{session}`.");
            }
        }
        if race.is_undecided() {
            content.buttons.extend(self.build_race_button("Discard all", race, "discard", ""));
        }
        content
    }
}

fn no_race_error() -> UserError {
    UserError::new(Code::InvalidCommand, "This session has had no race.", "Start one: `/acp race claude,codex PROMPT`.")
}
