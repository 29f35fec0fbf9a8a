//! The session's cost across contexts and processes.

use super::fixture::{SessionFixture, create_owner};
use crate::agent::{AgentEvent, Output};
use crate::event::{Cost, Usage};
use crate::request::Action;

fn report_cost(fixture: &mut SessionFixture, amount: f64) -> f64 {
    let cost = Some(Cost { amount, currency: "USD".into() });
    fixture.send_event(AgentEvent::Output(Output::Usage(Usage { used: 10, size: 100, cost })));
    get_cost(fixture)
}

fn get_cost(fixture: &SessionFixture) -> f64 {
    fixture.session.profile.usage.clone().unwrap().cost.unwrap().amount
}

#[test]
fn a_new_context_keeps_the_cost_and_adds_to_it() {
    let mut fixture = SessionFixture::new();
    report_cost(&mut fixture, 0.25);

    fixture.send_request(&create_owner(), Action::New).unwrap();

    assert_eq!((get_cost(&fixture), fixture.session.profile.usage.clone().unwrap().used), (0.25, 0));
    fixture.start_turn();
    assert_eq!(report_cost(&mut fixture, 0.5), 0.75);
    assert_eq!(report_cost(&mut fixture, 1.0), 1.25);
}

#[test]
fn the_totals_of_an_agent_that_counts_per_process_are_added() {
    let mut fixture = SessionFixture::new();
    report_cost(&mut fixture, 1.0);
    fixture.restart_agent();
    assert_eq!(report_cost(&mut fixture, 0.25), 1.25);
    fixture.restart_agent();
    assert_eq!(report_cost(&mut fixture, 0.5), 1.75);
}

#[test]
fn the_total_of_an_agent_that_restores_it_is_counted_once() {
    let mut fixture = SessionFixture::new();
    report_cost(&mut fixture, 1.0);
    fixture.restart_agent();
    assert_eq!(report_cost(&mut fixture, 0.0), 1.0);
    assert_eq!(report_cost(&mut fixture, 1.5), 1.5);
}

#[test]
fn a_total_that_was_wrongly_assumed_restored_is_added_once_the_agent_is_seen_to_count_per_process() {
    let mut fixture = SessionFixture::new();
    report_cost(&mut fixture, 0.25);
    fixture.restart_agent();
    report_cost(&mut fixture, 1.0);
    fixture.restart_agent();
    assert_eq!(report_cost(&mut fixture, 0.5), 1.75);
    assert_eq!(report_cost(&mut fixture, 0.75), 2.0);
}
