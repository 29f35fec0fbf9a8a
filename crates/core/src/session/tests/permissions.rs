//! A project's default `permissions`, and when `auto` applies.

use super::fixture::{SessionFixture, create_admin, create_owner, create_permission};
use crate::agent::profile::{Checkout, MODE, ParentLink, Permissions, Profile};
use crate::agent::{AgentCapabilities, AgentCommand, AgentEvent};
use crate::command::OptionChange;
use crate::config::{NetworkMode, Project};
use crate::error::{Code, UserError};
use crate::event::{Event, SANDBOX_ALLOWED_PREFIX};
use crate::request::{Action, Principal, Reply};
use crate::session::{Input, JobResult};
use crate::workspace::changes::Worktree;

type Setup = fn(&mut SessionFixture);

fn create_profile(has_worktree: bool) -> Profile {
    let worktree =
        Worktree { repository: "/shop".into(), path: "/work".into(), branch: "b".into(), ..Worktree::default() };
    let checkout = has_worktree.then(|| Checkout { worktree: Some(worktree), ..Checkout::default() });
    Profile { project: Some("shop".into()), checkout, ..Profile::default() }
}

/// The config meets the conditions of `auto` until `setup` changes it.
fn spawn_session(permissions: Permissions, profile: Profile, setup: Setup) -> SessionFixture {
    let mut fixture = SessionFixture::spawn_with("default", profile, None, |fixture| {
        fixture.config.projects.insert("shop".into(), Project { permissions: Some(permissions), ..Project::default() });
        (fixture.config.sandbox.network, fixture.has_proxy) = (NetworkMode::Allowlist, true);
        setup(fixture);
    });
    if fixture.session.is_worktree_pending() {
        fixture.send_input(Input::JobFinished(Ok(JobResult::Done)));
    }
    fixture
}

fn set_permissions(fixture: &mut SessionFixture, requester: &Principal, rule: Permissions) -> Result<Reply, UserError> {
    fixture.send_request(requester, Action::SetOption(OptionChange::Permissions(Some(rule))))
}

/// Sends a permission request, and returns whether it was allowed once without an approval.
fn is_auto_approved(fixture: &mut SessionFixture) -> bool {
    fixture.commands.clear();
    fixture.send_event(AgentEvent::Approval(create_permission("make test")));
    fixture.commands.contains(&AgentCommand::Answer { request: "1".into(), choice: Some("once".into()) })
}

fn count_notices(fixture: &SessionFixture, part: &str) -> usize {
    fixture
        .list_events()
        .iter()
        .filter(|event| matches!(event, Event::Notice { text, .. } if text.contains(part)))
        .count()
}

const UNMET_CONDITIONS: [(bool, Setup, &str); 3] = [
    (false, |_| {}, "no worktree"),
    (true, |fixture| fixture.config.sandbox.enabled = false, "sandbox is disabled"),
    (true, |fixture| fixture.config.sandbox.network = NetworkMode::Open, "network is open"),
];

#[test]
fn auto_allows_once_and_records_the_request() {
    let mut fixture = spawn_session(Permissions::Auto, create_profile(true), |_| {});
    fixture.start_turn();
    assert!(is_auto_approved(&mut fixture));
    assert_eq!(count_notices(&fixture, SANDBOX_ALLOWED_PREFIX), 1);
    assert_eq!((count_notices(&fixture, "make test"), fixture.count_approvals()), (1, 0));
}

#[test]
fn auto_is_refused_at_spawn_and_by_command_with_its_cause() {
    for (has_worktree, setup, expected) in UNMET_CONDITIONS {
        let session = spawn_session(Permissions::Auto, create_profile(has_worktree), setup).session;
        assert!(session.is_closed() && session.last_error.unwrap().cause.contains(expected), "{expected}");

        let mut fixture = spawn_session(Permissions::Ask, create_profile(has_worktree), setup);
        let error = set_permissions(&mut fixture, &create_admin(), Permissions::Auto).unwrap_err();
        assert!(error.cause.contains(expected), "{error}");
        assert_eq!(fixture.session.profile.options.permissions, Permissions::Ask);
    }
    let session = spawn_session(Permissions::Auto, create_profile(true), |fixture| fixture.has_proxy = false).session;
    assert!(session.last_error.unwrap().cause.contains("without the network allowlist"));
}

#[test]
fn backend_that_forwards_no_requests_cannot_apply_a_projects_rule() {
    let mut fixture = spawn_session(Permissions::Deny, create_profile(false), |fixture| fixture.agent_responds = false);
    fixture.agent_responds = true;
    fixture.send_event(AgentEvent::Ready { capabilities: AgentCapabilities::default(), replayed: false });
    assert_eq!(fixture.session.last_error.unwrap().code, Code::UnsupportedControl);
}

#[test]
fn auto_asks_and_says_why_once_a_condition_stops_holding() {
    let restart_without_proxy: Setup = |fixture| {
        fixture.has_proxy = false;
        fixture.restart_agent();
    };
    for change in [UNMET_CONDITIONS[1].1, UNMET_CONDITIONS[2].1, restart_without_proxy] {
        let mut fixture = spawn_session(Permissions::Auto, create_profile(true), |_| {});
        fixture.start_turn();
        change(&mut fixture);
        assert!(!is_auto_approved(&mut fixture) && !is_auto_approved(&mut fixture));
        assert_eq!((fixture.count_approvals(), count_notices(&fixture, "cannot apply")), (2, 1));
    }
}

#[test]
fn agent_from_before_the_allowlist_is_restarted_only_between_turns() {
    let mut fixture = spawn_session(Permissions::Ask, create_profile(true), |fixture| fixture.has_proxy = false);
    fixture.has_proxy = true;
    fixture.start_turn();
    assert!(set_permissions(&mut fixture, &create_admin(), Permissions::Auto).is_err());

    fixture.finish_turn();
    set_permissions(&mut fixture, &create_admin(), Permissions::Auto).unwrap();
    fixture.start_turn();

    assert!(is_auto_approved(&mut fixture));
}

#[test]
fn only_an_admin_loosens_to_auto_by_command_or_by_reset() {
    let mut fixture = spawn_session(Permissions::Auto, create_profile(true), |_| {});
    set_permissions(&mut fixture, &create_owner(), Permissions::Ask).unwrap();
    for change in [OptionChange::Permissions(Some(Permissions::Auto)), OptionChange::Reset] {
        let error = fixture.send_request(&create_owner(), Action::SetOption(change)).unwrap_err();
        assert_eq!(error.code, Code::PolicyRejected);
    }
    fixture.send_request(&create_admin(), Action::SetOption(OptionChange::Reset)).unwrap();
    assert_eq!(fixture.session.profile.options.permissions, Permissions::Auto);
}

#[test]
fn auto_does_not_end_an_admins_plan_mode() {
    let mut fixture = spawn_session(Permissions::Auto, create_profile(true), |_| {});
    fixture.set_option(&create_admin(), MODE, "plan").unwrap();
    fixture.start_turn();
    assert!(!is_auto_approved(&mut fixture));
}

#[test]
fn child_session_does_not_get_the_projects_auto() {
    let parent_link = Some(ParentLink { parent: "parent".into(), depth: 1 });
    let fixture = spawn_session(Permissions::Auto, Profile { parent_link, ..create_profile(true) }, |_| {});
    assert_eq!(fixture.session.profile.options.permissions, Permissions::Ask);
}
