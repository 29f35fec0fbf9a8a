use std::time::Duration;

use super::fixture::SessionFixture;
use crate::agent::AgentEvent;

const MINUTE: Duration = Duration::from_secs(60);

/// The default `sleepAfterMinutes` is 30.
fn start_background_process() -> SessionFixture {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    fixture.finish_turn();
    fixture.send_event(AgentEvent::BackgroundProcesses { running: true });
    fixture
}

#[test]
fn background_process_postpones_sleep_by_at_most_four_hours() {
    let mut fixture = start_background_process();
    fixture.advance_time(MINUTE * 269);
    assert!(fixture.session.has_process());
    fixture.advance_time(MINUTE);
    assert!(!fixture.session.has_process());
}

#[test]
fn idle_timeout_restarts_when_the_background_process_exits() {
    let mut fixture = start_background_process();
    fixture.advance_time(MINUTE * 60);
    fixture.send_event(AgentEvent::BackgroundProcesses { running: false });
    fixture.advance_time(MINUTE * 29);
    assert!(fixture.session.has_process());
    fixture.advance_time(MINUTE);
    assert!(!fixture.session.has_process());
}
