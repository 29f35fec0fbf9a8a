//! The time limits of a session's binding.

use std::time::Duration;

use super::fixture::SessionFixture;
use crate::agent::{AgentEvent, Output};
use crate::chat::binding::TimeoutOverride;
use crate::event::Event;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn imported_limit_counts_from_the_import_and_unbinds_the_thread() {
    for is_idle_limit in [true, false] {
        let mut fixture = SessionFixture::new();
        fixture.advance_time(HOUR * 5);
        let (binding, since) = (fixture.session.binding.as_mut().unwrap(), fixture.now);
        let timeout = if is_idle_limit { &mut binding.idle } else { &mut binding.max_age };
        *timeout = TimeoutOverride::Unbind { limit: HOUR * 2, since };
        assert_eq!(fixture.session.get_expiry_time(), Some(since + HOUR * 2));

        fixture.advance_time(HOUR);
        assert!(fixture.session.binding.is_some());
        fixture.advance_time(HOUR);

        assert_eq!((&fixture.session.binding, fixture.session.get_expiry_time()), (&None, None));
        assert!(!fixture.session.is_closed());
    }
}

#[test]
fn session_that_expires_during_a_turn_waits_for_trailing_output() {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    fixture.session.binding.as_mut().unwrap().max_age = TimeoutOverride::Override(Some(Duration::from_secs(1)));
    fixture.advance_time(Duration::from_secs(5));

    fixture.finish_turn();
    assert!(!fixture.session.is_closed());
    fixture.send_event(AgentEvent::Output(Output::Text("late".into())));
    fixture.advance_time(Duration::from_secs(5));

    assert!(fixture.session.is_closed());
    assert!(fixture.list_events().contains(&&Event::Text { text: "late".into() }));
}
