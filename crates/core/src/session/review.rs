//! `/acp review`: a second agent reads the session's changes, and its findings can be sent to the session's agent.

use super::context::Context;
use super::delegation_state::{ChildSpawn, DelegationJobKind};
use super::queue::check_prompt_allowed;
use super::state::Session;
use crate::access::policy::{self, Operation};
use crate::chat::conversation::Content;
use crate::delegation::{
    Dismissal, Review, ReviewState, RoleKind, format_apply_prompt, format_review_prompt, has_findings,
};
use crate::error::{Code, UserError};
use crate::id::{AgentId, SessionKey};
use crate::request::{Reply, RequestContext};
use crate::run::Prompt;
use crate::text;
use crate::view::render;

impl Session {
    /// The gateway has resolved `agent`, and has checked that there are changes.
    pub(super) fn start_review(
        &mut self,
        request: &RequestContext,
        agent: AgentId,
        instructions: Option<&str>,
        cx: &mut Context,
    ) -> Result<String, UserError> {
        policy::check_enabled(cx.config, Operation::Spawn)?;
        check_prompt_allowed(cx.config, instructions.unwrap_or_default())?;
        self.require_no_role()?;
        self.require_no_runs("A review")?;
        if self.profile.review.as_ref().is_some_and(|review| review.state == ReviewState::Running) {
            return Err(UserError::new(
                Code::SessionBusy,
                "A review is already running.",
                "`/acp review stop` stops it.",
            ));
        }
        let (number, user) = self.begin_delegation(request);
        (self.data.delegation.review_user, self.data.delegation.findings) = (user, None);
        let text = format!("🔍 **{}** is reviewing the changes, read-only…", text::escape_markdown(agent.as_str()));
        let prompt = Self::build_child_prompt(request, format_review_prompt(instructions));
        let spawn = ChildSpawn { number, index: 0, agent: agent.clone(), prompt, kind: RoleKind::Reviewer };
        self.profile.review = Some(Review { number, agent, session: None, state: ReviewState::Running, error: None });
        self.queue_delegation_job(DelegationJobKind::Spawn(Box::new(spawn)), cx);
        let buttons =
            self.build_delegation_button("Stop", "review", number, &[("agent", "stop")]).into_iter().collect();
        self.announce_delegation(number, "review", &Content { buttons, ..Content::text(&text) }, cx);
        Ok(text)
    }

    fn require_review(&mut self, number: Option<u64>) -> Result<&mut Review, UserError> {
        let cause = match &mut self.profile.review {
            Some(review) if number.is_none_or(|number| number == review.number) => return Ok(review),
            Some(_) => "That is no longer the session's last review.",
            None => "This session has had no review.",
        };
        Err(UserError::new(Code::InvalidCommand, cause, "`/acp review` starts one."))
    }

    pub(super) fn stop_review(&mut self, number: Option<u64>, cx: &mut Context) -> Result<String, UserError> {
        let review = self.require_review(number)?;
        if review.state != ReviewState::Running {
            return Err(UserError::new(Code::InvalidCommand, "The review has already ended.", "Nothing was changed."));
        }
        review.state = ReviewState::Stopped;
        let Review { number, agent, session, .. } = review.clone();
        self.remove_queued_spawns(number);
        if let Some(reviewer) = session {
            self.queue_dismissal(reviewer, Dismissal::Close, cx);
        }
        let text = format!("⏹️ The review by **{}** was stopped.", text::escape_markdown(agent.as_str()));
        self.announce_delegation(number, "review", &Content::text(&text), cx);
        Ok(text)
    }

    pub(super) fn finish_review(
        &mut self,
        number: u64,
        reviewer: Option<SessionKey>,
        answer: Result<String, UserError>,
        cx: &mut Context,
    ) {
        let is_awaited = |review: &&mut Review| review.number == number && review.state == ReviewState::Running;
        let Some(review) = self.profile.review.as_mut().filter(is_awaited) else { return };
        let answer = answer.and_then(|answer| match answer.trim() {
            "" => Err(UserError::new(Code::TurnFailed, "The reviewer gave no answer.", "Send `/acp review` again.")),
            answer => Ok(text::printable(&cx.redact(answer)).into_owned()),
        });
        (review.session, review.error) = (reviewer, answer.as_ref().err().cloned());
        review.state = if answer.is_ok() { ReviewState::Finished } else { ReviewState::Failed };
        let (name, notify) = (text::escape_markdown(review.agent.as_str()), self.data.delegation.review_user.clone());
        match answer {
            Ok(findings) => {
                self.post_delegation_message(number, "review", &Content::text(format!("🔍 Review by **{name}**")), cx);
                let mut ending = Content { notify, ..Content::text(format!("✅ **{name}** has no findings.")) };
                if has_findings(&findings) {
                    self.announce_delegation(number, "findings", &Content::text(&findings), cx);
                    let agent = text::escape_markdown(self.spec.agent.as_str());
                    ending.text =
                        format!("🔍 **{name}** has finished. `/acp review apply` sends its findings to {agent}.");
                    ending.buttons.extend(self.build_delegation_button(
                        "Apply",
                        "review",
                        number,
                        &[("agent", "apply")],
                    ));
                }
                self.announce_delegation(number, "review-end", &ending, cx);
                self.data.delegation.findings = Some(findings);
            }
            Err(error) => {
                let status = Content::text(format!("❌ The review by **{name}** failed."));
                self.announce_delegation(number, "review", &status, cx);
                self.announce_delegation(number, "review-end", &Content::text(render::format_error(&error)), cx);
            }
        }
    }

    pub(super) fn apply_review(
        &mut self,
        request: &RequestContext,
        number: Option<u64>,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let Review { number, agent, state, .. } = self.require_review(number)?.clone();
        let findings = self.get_review_findings().filter(|findings| has_findings(findings));
        let (ReviewState::Finished, Some(findings)) = (state, findings) else {
            let (cause, fix) = match state {
                ReviewState::Running => ("The review is still running.", "Apply it when its findings are shown."),
                ReviewState::Applied => ("These findings were already applied.", "`/acp review` starts a new review."),
                _ => ("The last review has no findings.", "`/acp review` starts a new review."),
            };
            return Err(UserError::new(Code::InvalidCommand, cause, fix));
        };
        let prompt = self.validate_prompt(request, format_apply_prompt(&agent, findings), cx)?;
        // An edit of the command's message must not replace the findings.
        let run = self.enqueue(Prompt { message: None, pieces: Vec::new(), ..prompt }, false, false, cx);
        self.require_review(None)?.state = ReviewState::Applied;
        let [user, reviewer, agent] =
            [request.requester.name.as_str(), agent.as_str(), self.spec.agent.as_str()].map(text::escape_markdown);
        let text = format!("🔍 {user} sent the findings of **{reviewer}** to {agent}.");
        self.announce_delegation(number, "review-end", &Content::text(&text), cx);
        let mut reply = self.build_delegation_reply(request, text);
        reply.result.run = Some(run);
        Ok(reply)
    }
}
