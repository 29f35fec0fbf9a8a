//! Who may create and change a schedule, where it runs, and whether an occurrence may run.

use crate::access::policy;
use crate::chat::conversation::{Conversation, ConversationKind, ConversationRef, Destination, Sender};
use crate::command::NewSchedule;
use crate::config::Account;
use crate::error::{Code, UserError};
use crate::id::{RoleId, ScheduleId, SessionKey};
use crate::request::{Principal, RequestContext};
use crate::schedule::{Change, MAX_SCHEDULES, Schedule, ScheduleTarget, Timing};
use crate::session::check_prompt_size;
use crate::text;
use crate::time::Timestamp;

const ID_LENGTH: usize = 8;

/// `bound_session` and `destination` are those of the request's conversation. The author has `schedule_count` others.
pub fn create_schedule(
    request: &RequestContext,
    NewSchedule { when, zone, new_thread, agent, prompt }: NewSchedule,
    bound_session: Option<&SessionKey>,
    destination: Option<(Destination, Conversation)>,
    schedule_count: usize,
    now: Timestamp,
) -> Result<Schedule, UserError> {
    let timing = Timing::parse(&when, zone.as_deref(), now)?;
    if prompt.trim().is_empty() {
        return Err(UserError::new(
            Code::InvalidCommand,
            "The schedule's prompt is missing.",
            "Write it after the time.",
        ));
    }
    check_prompt_size(&prompt)?;
    let (target, destination) = match (new_thread.unwrap_or(bound_session.is_none() || agent.is_some()), bound_session)
    {
        (true, _) => (ScheduleTarget::NewThread { agent }, Some(get_parent_channel(destination)?)),
        (false, Some(session)) => (ScheduleTarget::Session(session.clone()), destination),
        (false, None) => return Err(policy::no_bound_session_error()),
    };
    if schedule_count >= MAX_SCHEDULES {
        let cause = format!("You have reached the limit of {MAX_SCHEDULES} schedules.");
        return Err(UserError::new(Code::LimitReached, cause, "Delete one with `/acp schedule delete ID`."));
    }
    let id = ScheduleId::from(&SessionKey::derive(&request.key.to_string(), now).as_str()[..ID_LENGTH]);
    let (next, author) = (timing.first_occurrence(now), request.requester.clone());
    Ok(Schedule { id, next, timing, prompt, target, author, destination, rejection: None })
}

/// `schedule` is what the store has under `id`. Returns its id and its new value, which is `None` if it is deleted.
pub fn change_schedule(
    requester: &Principal,
    id: &ScheduleId,
    schedule: Option<Schedule>,
    change: Change,
    now: Timestamp,
) -> Result<(ScheduleId, Option<Schedule>), UserError> {
    let Some(schedule) = schedule else {
        let cause = format!("There is no schedule {}.", text::format_inline_code(&text::truncate(id.as_str(), 40)));
        return Err(UserError::new(Code::InvalidCommand, cause, "List the schedules with `/acp schedule`."));
    };
    if !requester.is_owner_or_admin(&schedule.author.id()) {
        return Err(policy::not_owner_error("schedule"));
    }
    Ok((schedule.id.clone(), schedule.apply_change(change, now)))
}

/// Authorizes the author, who now has `roles`, against the current allowlists of their `account`.
pub fn authorize_author(account: &Account, schedule: &Schedule, roles: Vec<RoleId>) -> Result<Principal, UserError> {
    let (Some((_, user)), Some((_, conversation))) = (&schedule.author.identity, &schedule.destination) else {
        return Ok(schedule.author.clone());
    };
    let sender = Sender { id: user.clone(), name: schedule.author.name.clone(), roles, is_bot: false };
    policy::authorize(account, &sender, conversation).ok_or_else(|| UserError {
        cause: "Its author may not use this bot here.".into(),
        ..policy::unauthorized_error(account)
    })
}

/// What becomes of an occurrence that has no stored result.
#[derive(Debug, PartialEq)]
pub enum Occurrence {
    Run,
    Skip,
    Reject(UserError),
}

/// An occurrence that was due before a restore may already have run in the store that the backup replaced.
pub fn decide_occurrence(schedule: &Schedule, due_at: Timestamp, restored_at: Option<Timestamp>) -> Occurrence {
    match restored_at.filter(|&restored_at| due_at <= restored_at) {
        None => Occurrence::Run,
        Some(_) if schedule.is_one_off() => {
            let cause = "It was due before the store was restored from a backup, so it may have run before that.";
            Occurrence::Reject(UserError::new(Code::StoreUnavailable, cause, "Check whether it is still needed."))
        }
        Some(_) => Occurrence::Skip,
    }
}

/// Returns `destination` if it is a channel, or its parent if it is a thread.
fn get_parent_channel(
    destination: Option<(Destination, Conversation)>,
) -> Result<(Destination, Conversation), UserError> {
    let channel = destination.and_then(|(to, Conversation { id, kind })| {
        let parent = kind.get_parent().filter(|parent| **parent != id).cloned();
        Some((to, parent.or(kind.can_have_threads().then_some(id))?, kind.is_direct()))
    });
    let (to, id, is_direct) = channel.ok_or_else(|| {
        UserError::new(
            Code::InvalidCommand,
            "Threads cannot be created in this conversation.",
            "Schedule it in a channel, or for a session.",
        )
    })?;
    let conversation_ref = ConversationRef { conversation_id: id.clone(), ..to.conversation };
    Ok((
        Destination { conversation: conversation_ref, format: to.format },
        Conversation { id, kind: ConversationKind::for_thread_parent(is_direct) },
    ))
}
