//! Charges to the ledger, budgets, and titles.

use super::fixture::{SessionFixture, create_admin, create_owner};
use crate::agent::{AgentEvent, AgentExit, Output};
use crate::config::Budget;
use crate::effects::Write;
use crate::event::{Cost, Usage};
use crate::request::Action;
use crate::session::Input;
use crate::usage::ledger::LedgerEntry;

fn report_usage(fixture: &mut SessionFixture, used: u64, amount: f64) {
    let cost = Some(Cost { amount, currency: "USD".into() });
    fixture.send_event(AgentEvent::Output(Output::Usage(Usage { used, size: 1000, cost })));
}

fn list_charges(fixture: &SessionFixture) -> Vec<LedgerEntry> {
    let get_charge = |write: &Write| if let Write::Charge(entry) = write { Some(entry.clone()) } else { None };
    fixture.writes.iter().filter_map(get_charge).collect()
}

/// Returns the tokens and the cost in millionths.
fn sum_charges(fixture: &SessionFixture, user_id: &str) -> (i64, i64) {
    let charges = list_charges(fixture).into_iter().filter(|entry| entry.spender.user_id == user_id);
    charges.fold((0, 0), |(tokens, micros), entry| (tokens + entry.token_count, micros + entry.cost_micros))
}

fn start_admin_turn(fixture: &mut SessionFixture) {
    fixture.send_request(&create_admin(), Action::Prompt("work".into())).unwrap();
    fixture.advance_time(std::time::Duration::from_secs(1));
}

#[test]
fn each_turn_is_charged_to_its_requester_also_after_the_session_closes() {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    report_usage(&mut fixture, 10, 0.1);
    fixture.send_event(AgentEvent::TokensUsed(25));
    fixture.finish_turn();
    start_admin_turn(&mut fixture);
    report_usage(&mut fixture, 30, 0.1);

    fixture.agent_responds = false;
    fixture.send_request(&create_owner(), Action::Close).unwrap();
    report_usage(&mut fixture, 40, 0.3);
    fixture.send_event(AgentEvent::TokensUsed(70));

    assert_eq!(sum_charges(&fixture, "chat:owner"), (25, 100_000));
    assert_eq!(sum_charges(&fixture, "chat:admin"), (70, 200_000));
}

#[test]
fn a_turn_without_a_token_total_is_charged_its_context_and_a_cost_of_zero_is_not_charged() {
    let mut fixture = SessionFixture::new();
    for used in [100, 150] {
        fixture.start_turn();
        report_usage(&mut fixture, used - 10, 0.0);
        report_usage(&mut fixture, used, 0.0);
        fixture.finish_turn();
    }
    assert_eq!((sum_charges(&fixture, "chat:owner"), list_charges(&fixture).len()), ((250, 0), 2));
}

/// Claude Code saves its total when it exits, so after a kill it continues from the total of the exit before.
#[test]
fn a_total_that_a_kill_rolled_back_is_charged_once() {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    report_usage(&mut fixture, 0, 2.0);
    fixture.restart_agent();
    report_usage(&mut fixture, 0, 5.0);
    let (description, stderr) = ("was killed".into(), String::new());
    fixture.send_event(AgentEvent::Gone(AgentExit {
        description,
        stderr,
        is_external_cause: false,
        prompt_unsent: false,
    }));
    fixture.start_turn();
    report_usage(&mut fixture, 0, 3.0);
    fixture.restart_agent();
    report_usage(&mut fixture, 0, 4.0);

    assert_eq!(sum_charges(&fixture, "chat:owner"), (0, 7_000_000));
}

#[test]
fn an_exhausted_budget_refuses_only_the_queued_prompts_that_it_applies_to() {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    let budget = Budget { user: Some("*".into()), tokens: Some(100), ..Budget::default() };
    fixture.config.budgets.insert("each".into(), budget);
    fixture.send_request(&create_owner(), Action::Prompt("one more".into())).unwrap();
    fixture.send_request(&create_admin(), Action::Prompt("mine".into())).unwrap();

    fixture.send_event(AgentEvent::TokensUsed(100));
    fixture.finish_turn();
    while fixture.session.get_ledger_query().is_some() {
        fixture.send_input(Input::Ledger(list_charges(&fixture)));
    }

    let refusals: Vec<_> =
        fixture.list_messages().into_iter().filter(|message| message.text.contains("budget")).collect();
    assert!(matches!(&refusals[..], [refusal] if refusal.text.ends_with("was not run:\n> one more")), "{refusals:?}");
    assert_eq!(fixture.session.data.turn.as_ref().unwrap().requester, create_admin());
}

#[test]
fn the_agent_does_not_replace_a_title_that_a_user_chose() {
    let mut fixture = SessionFixture::new();
    for title in [" ", &"x".repeat(81)] {
        assert!(fixture.send_request(&create_owner(), Action::Rename(title.into())).is_err());
    }
    fixture.send_request(&create_owner(), Action::Rename("“Login\n bug”".into())).unwrap();
    fixture.send_event(AgentEvent::Title("Another".into()));
    assert_eq!(fixture.session.profile.title.as_deref(), Some("Login bug"));
}
