//! Tests of the session's state machine, which need no process, socket or store.

mod approval_limits;
mod authorization;
mod background;
mod binding_expiry;
mod child_spawn;
mod clock_steps;
mod control_message;
mod cost;
mod delegation;
mod fixture;
mod handoff;
mod hold;
mod hosts;
mod message_budget;
mod participants;
mod permissions;
mod project_jobs;
mod pull_request;
mod refetch;
mod sanitize;
mod side_output;
mod spending;
mod wording;
