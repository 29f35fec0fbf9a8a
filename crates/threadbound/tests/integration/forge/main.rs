//! Takes a task from a chat message to a merged pull request on a real Gitea, and runs the forge conformance suite. Run
//! with `.ci/real forge`.

#[path = "../agents/agent.rs"]
#[allow(dead_code, reason = "this target uses one agent")]
mod agent;
mod conformance;
mod crashes;
#[path = "../../fixtures/mod.rs"]
mod fixtures;
#[path = "../agents/model.rs"]
#[allow(dead_code, reason = "this target counts no requests")]
mod model;
mod project;
mod real_agent;
mod secrets;
