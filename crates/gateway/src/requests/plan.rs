//! What a request will do once it is executed.

use threadbound_core::effects::Write;
use threadbound_core::id::{NodeId, ScheduleId, SessionKey};
use threadbound_core::request::{Action, Reply};
use threadbound_core::schedule::Schedule;
use threadbound_runtime::AgentSpec;
use tokio::sync::mpsc;

use crate::session::SpawnRequest;

#[derive(Clone)]
pub(crate) enum Plan {
    SendAction(SessionKey, Action),
    /// Spawns on the given node, or locally if it is `None`.
    Spawn(Option<NodeId>, Box<SpawnRequest>),
    /// Gives the request's thread from `current` to `target`. If that is rejected, a new `target` is closed.
    TransferThread {
        current: SessionKey,
        target: SessionKey,
        is_target_new: bool,
    },
    Reply(Reply),
    /// Commits the reply, and then starts or continues a login.
    Login(LoginStep, Reply),
    /// Writes that belong to no session.
    Write(Vec<Write>, Reply),
    /// Stores the schedule, or deletes it if it is `None`.
    Schedule(ScheduleId, Option<Box<Schedule>>, Reply),
}

/// What a login command does once its reply is committed.
#[derive(Clone)]
pub(crate) enum LoginStep {
    Start { agent: Box<AgentSpec>, method: Option<String> },
    SendCode(mpsc::Sender<String>, String),
}
