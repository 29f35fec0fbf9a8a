//! Host approvals, and the rules that the proxy gets.

use std::time::Duration;

use super::fixture::{SECRET, SessionFixture, create_admin, create_owner};
use crate::agent::profile::{Permissions, Profile};
use crate::agent::{AgentCommand, AgentEvent};
use crate::effects::Write;
use crate::error::Code;
use crate::event::Event;
use crate::network::{Decision, Endpoint, MAX_GRANTS_PER_PROJECT, ProxyPolicy, Refusal};
use crate::request::Action;
use crate::session::Input;
use crate::session::hosts::{GRANT_REFRESH_INTERVAL, MAX_HOSTS_PER_TURN};

const HOST: &str = "registry.example";
const ONCE: usize = 1;
const ALWAYS: usize = 2;
const DENY: usize = 3;

fn create_endpoint(host: &str) -> Endpoint {
    Endpoint { host: host.parse().unwrap(), port: 443 }
}

impl SessionFixture {
    /// The agent is behind a proxy, and has a prompt.
    fn start_proxied_turn() -> Self {
        let mut fixture = Self::spawn_with("default", Profile::default(), None, |fixture| fixture.has_proxy = true);
        fixture.start_turn();
        fixture
    }

    fn report_waiting(&mut self, hosts: &[&str]) {
        self.send_event(AgentEvent::WaitingHosts(hosts.iter().map(|host| create_endpoint(host)).collect()));
    }

    /// What the proxy decides under the last rules that it was sent.
    fn get_decision(&self, host: &str) -> Decision {
        let rules = self.commands.iter().rev().find_map(|command| match command {
            AgentCommand::SetHostRules(rules) => Some(rules.clone()),
            _ => None,
        });
        ProxyPolicy { rules: rules.unwrap(), ..ProxyPolicy::default() }.decide(&create_endpoint(host))
    }

    pub(super) fn count_approvals(&self) -> usize {
        self.list_events().iter().filter(|event| matches!(event, Event::ApprovalRequested { .. })).count()
    }

    fn count_pending(&self) -> usize {
        self.session.list_pending_approvals().count()
    }

    /// Keeps only what is stored, and reattaches to a proxy at which `hosts` wait.
    fn reload(&mut self, hosts: &[&str]) {
        self.session.data = serde_json::from_value(serde_json::json!(self.session.data)).unwrap();
        self.send_input(Input::Loaded);
        self.report_waiting(hosts);
        self.send_event(AgentEvent::CaughtUp);
    }
}

#[test]
fn host_asks_once_and_its_answer_lasts_for_the_turn() {
    for (choice, expected) in [(ONCE, Decision::Allow), (DENY, Decision::Refuse(Refusal::Denied))] {
        let mut fixture = SessionFixture::start_proxied_turn();
        for waiting in [&[HOST][..], &[], &[HOST]] {
            fixture.report_waiting(waiting);
        }
        fixture.pick_choice(&create_owner(), choice).unwrap();
        assert_eq!((fixture.count_approvals(), fixture.get_decision(HOST)), (1, expected));
        fixture.report_waiting(&[]);

        fixture.finish_turn();
        assert_eq!(fixture.get_decision(HOST), Decision::Refuse(Refusal::CannotAsk));
        fixture.start_turn();
        assert_eq!(fixture.get_decision(HOST), Decision::Ask);
    }
}

#[test]
fn approval_and_answer_survive_a_reload() {
    let mut fixture = SessionFixture::start_proxied_turn();
    fixture.report_waiting(&[HOST]);
    fixture.reload(&[HOST]);
    fixture.pick_choice(&create_owner(), ONCE).unwrap();

    fixture.commands.clear();
    fixture.reload(&[HOST]);

    assert_eq!((fixture.count_approvals(), fixture.get_decision(HOST)), (1, Decision::Allow));
}

#[test]
fn always_needs_an_admin_and_lasts_until_it_is_revoked() {
    let mut fixture = SessionFixture::start_proxied_turn();
    fixture.report_waiting(&[HOST]);
    assert_eq!(fixture.pick_choice(&create_owner(), ALWAYS).unwrap_err().code, Code::PolicyRejected);
    fixture.pick_choice(&create_admin(), ALWAYS).unwrap();
    fixture.report_waiting(&[]);
    assert!(fixture.writes.iter().any(|write| matches!(write, Write::HostGrant(grant) if grant.project == "/work")));

    fixture.restart_agent();
    assert_eq!(fixture.get_decision(HOST), Decision::Allow);

    fixture.grants.clear();
    assert!(fixture.wake_at.is_some_and(|wake_at| wake_at <= fixture.now + GRANT_REFRESH_INTERVAL));
    fixture.advance_time(GRANT_REFRESH_INTERVAL);
    assert_eq!(fixture.get_decision(HOST), Decision::Ask);
}

#[test]
fn grant_from_another_session_prevents_or_closes_the_approval() {
    let mut fixture = SessionFixture::start_proxied_turn();
    fixture.grants.push("first.example".parse().unwrap());
    fixture.report_waiting(&["first.example", HOST]);
    assert_eq!((fixture.count_approvals(), fixture.get_decision("first.example")), (1, Decision::Allow));

    fixture.grants.push(HOST.parse().unwrap());
    fixture.advance_time(GRANT_REFRESH_INTERVAL);

    assert_eq!((fixture.count_pending(), fixture.get_decision(HOST)), (0, Decision::Allow));
}

#[test]
fn reloaded_allowed_hosts_apply_to_the_running_agent() {
    let mut fixture = SessionFixture::start_proxied_turn();
    for (listed, expected) in [(vec![HOST.parse().unwrap()], Decision::Allow), (Vec::new(), Decision::Ask)] {
        fixture.config.sandbox.allowed_hosts = listed;
        fixture.send_input(Input::Tick);
        assert_eq!(fixture.get_decision(HOST), expected);
    }
}

#[test]
fn no_permissions_rule_approves_a_host() {
    let asks = (1, Decision::Ask);
    let denies = (0, Decision::Refuse(Refusal::Denied));
    for (rule, expected) in [(Permissions::Allow, asks), (Permissions::Auto, asks), (Permissions::Deny, denies)] {
        let mut fixture = SessionFixture::start_proxied_turn();
        fixture.session.profile.options.permissions = rule;
        fixture.report_waiting(&[HOST]);
        assert_eq!((fixture.count_approvals(), fixture.get_decision(HOST)), expected, "{rule:?}");
    }
}

#[test]
fn expiry_denies_the_host() {
    let mut fixture = SessionFixture::start_proxied_turn();
    fixture.report_waiting(&[HOST]);
    fixture.advance_time(Duration::from_secs(3600));
    assert_eq!((fixture.count_approvals(), fixture.get_decision(HOST)), (1, Decision::Refuse(Refusal::Denied)));
}

#[test]
fn end_of_the_turn_closes_the_approval_and_releases_its_connection() {
    let cancel =
        |fixture: &mut SessionFixture| drop(fixture.send_request(&create_owner(), Action::Cancel(None)).unwrap());
    for end_turn in [SessionFixture::finish_turn as fn(&mut SessionFixture), cancel] {
        let mut fixture = SessionFixture::start_proxied_turn();
        fixture.report_waiting(&[HOST]);
        end_turn(&mut fixture);
        assert_eq!((fixture.count_pending(), fixture.get_decision(HOST)), (0, Decision::Refuse(Refusal::CannotAsk)));
    }
}

#[test]
fn approvals_per_turn_and_grants_per_project_are_bounded() {
    let mut fixture = SessionFixture::start_proxied_turn();
    fixture.grants = (0..MAX_GRANTS_PER_PROJECT).map(|index| format!("{index}.granted").parse().unwrap()).collect();
    for index in 0..MAX_HOSTS_PER_TURN {
        fixture.report_waiting(&[&format!("{index}.example")]);
        assert_eq!(fixture.pick_choice(&create_admin(), ALWAYS).unwrap_err().code, Code::LimitReached);
        fixture.pick_choice(&create_admin(), DENY).unwrap();
    }
    fixture.report_waiting(&[HOST]);
    assert_eq!((fixture.count_pending(), fixture.get_decision(HOST)), (0, Decision::Refuse(Refusal::CannotAsk)));
}

#[test]
fn secret_in_a_host_name_is_not_shown() {
    let mut fixture = SessionFixture::start_proxied_turn();
    fixture.report_waiting(&[&format!("{SECRET}.example")]);
    assert_eq!(fixture.count_approvals(), 1);
    assert!(!format!("{:?}", fixture.writes).contains(SECRET));
}
