//! The rules for a session that an agent spawns.

use super::fixture::{SessionFixture, create_owner};
use crate::agent::profile::{ParentLink, Profile};
use crate::command::Spawn;
use crate::error::Code;
use crate::plan::spawn::{ChildRequest, SpawnContext, plan_child};
use crate::request::{IdempotencyKey, RequestContext};

fn plan(
    fixture: &SessionFixture,
    child_count: usize,
    prompt: &str,
) -> Result<(RequestContext, Spawn, SpawnContext), Code> {
    let key = IdempotencyKey { scope: "tool".into(), key: "1".into() };
    let request = ChildRequest { key, digest: None, agent: None, prompt: prompt.into() };
    plan_child(&fixture.config, &fixture.session, child_count, request, fixture.now).map_err(|error| error.code)
}

#[test]
fn a_child_has_the_requester_channel_agent_and_directory_of_its_parent() {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();

    let (request, spawn, context) = plan(&fixture, 0, "help").unwrap();

    assert_eq!((request.requester, request.origin.unwrap().conversation.id), (create_owner(), "channel".into()));
    assert_eq!(
        (spawn.agent.as_deref(), spawn.worktree, context.cwd.as_deref()),
        (Some("agent"), Some(false), Some("/work"))
    );
    assert_eq!(context.parent_link, Some(ParentLink { parent: "session".into(), depth: 1 }));
}

#[test]
fn a_child_needs_a_turn_a_prompt_and_dispatch() {
    let mut fixture = SessionFixture::new();
    assert_eq!(plan(&fixture, 0, "help").err(), Some(Code::PolicyRejected));
    fixture.start_turn();
    assert_eq!(plan(&fixture, 0, " ").err(), Some(Code::InvalidCommand));
    fixture.config.dispatch.enabled = false;
    assert_eq!(plan(&fixture, 0, "help").err(), Some(Code::DispatchDisabled));
}

#[test]
fn children_are_limited_in_number_and_depth() {
    let parent_link = Some(ParentLink { parent: "root".into(), depth: 1 });
    let mut fixture = SessionFixture::spawn("default", Profile { parent_link, ..Profile::default() }, None);
    fixture.start_turn();
    (fixture.config.tools.max_children, fixture.config.tools.max_depth) = (2, 2);
    assert_eq!([plan(&fixture, 1, "help").err(), plan(&fixture, 2, "help").err()], [None, Some(Code::LimitReached)]);
    fixture.config.tools.max_depth = 1;
    assert_eq!(plan(&fixture, 0, "help").err(), Some(Code::LimitReached));
}
