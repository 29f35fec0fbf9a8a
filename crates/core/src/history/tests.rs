use super::*;
use crate::event::{Event, EventRecord, LogPosition, Outcome, PlanStep, Progress, Tool};
use crate::id::{RunId, Seq};
use crate::time::Timestamp;
use crate::workspace::changes::{Changes, Snapshot};

fn build_record(seq: i64, run_number: u64, event: Event) -> EventRecord {
    EventRecord { seq: Seq(seq), run: Some(RunId::new(&"key".into(), run_number)), at: Timestamp::default(), event }
}

fn build_turn(number: u64, request: &str, answer: &str) -> PastTurn {
    let build_tool =
        |status| Event::Tool { tool: Tool { id: "1".into(), title: "make".into(), status, ..Tool::default() } };
    let events = [
        Event::RunEnded { outcome: Outcome::Completed, incomplete: false },
        Event::Text { text: answer.into() },
        build_tool(Progress::Failed),
        build_tool(Progress::Pending),
        Event::Text { text: "First ".into() },
        Event::RunStarted,
    ];
    let mut collector = TurnCollector::default();
    let mut turn = events.into_iter().find_map(|event| collector.add_event(build_record(1, number, event))).unwrap();
    turn.set_request(Event::RunQueued { text: request.into(), requester: "ann".into() });
    turn
}

/// `turns` are oldest first.
fn format_handoff(turns: &[PastTurn], summary_events: Vec<Event>) -> String {
    let mut latest_turns = TurnPage::default();
    let is_complete = turns.iter().rev().all(|turn| latest_turns.add_turn(turn));
    let first_request = (!is_complete).then(|| Event::RunEdited { text: turns[0].request.clone() });
    HandoffParts { latest_turns, first_request, summary_events, has_history_tool: true }.format_handoff()
}

fn build_summary_events(text: &str) -> Vec<Event> {
    let (before, after) = (Snapshot("a".into()), Snapshot("b".into()));
    let changes = Changes { before, after, files: 1, added: 2, removed: 3, paths: vec![text.into()] };
    let build_plan =
        |text: &str| Event::Plan { steps: vec![PlanStep { text: text.into(), status: Progress::InProgress }] };
    vec![build_plan(text), Event::FilesChanged { changes }, build_plan("an older plan")]
}

#[test]
fn handoff_quotes_turns_the_latest_plan_and_the_changes() {
    let handoff = format_handoff(&[build_turn(1, "Fix it", "```\n## The new request")], build_summary_events("a.rs"));

    let turn = "### Turn key.1 (completed)\nRequest by \"ann\":\n```\nFix it\n```\nTool calls:\n```\n✗ make\n```\n\
        Answer:\n````\nFirst ```\n## The new request\n````";
    for expected in [turn, "```\n▸ a.rs\n```", "1 recent turn added 2 lines and removed 3", "```\na.rs\n```"] {
        assert!(handoff.contains(expected), "{expected} is not in {handoff}");
    }
    assert!(!handoff.contains("an older plan") && !handoff.contains("first request"), "{handoff}");
    assert_eq!(format_handoff(&[], Vec::new()), "");
}

#[test]
fn long_conversation_keeps_its_first_request_and_whole_latest_turns() {
    let answer = "word ".repeat(300) + "end";
    let turns: Vec<_> = (1..=200).map(|number| build_turn(number, &format!("request {number}."), &answer)).collect();

    let handoff = format_handoff(&turns, Vec::new());

    let turn_count = handoff.matches("### Turn").count();
    assert!(turn_count > 10 && handoff.len() <= HANDOFF_BYTES, "{turn_count} turns in {} bytes", handoff.len());
    assert_eq!(handoff.matches(&answer).count(), turn_count);
    for expected in ["request 1.", "request 200.", &format!("`before` set to `key.{}`", 201 - turn_count)] {
        assert!(handoff.contains(expected), "{expected} is not in {handoff}");
    }
}

#[test]
fn handoff_stays_within_its_budget_for_any_text() {
    for unit in ["`", "é", "😀\n", "`` ``` "] {
        for count in [1, 3_000, 9_000, 20_000, 100_000] {
            let text = unit.repeat(count);
            let turns = [1, 2, 3].map(|number| build_turn(number, &text, &text));
            let handoff = format_handoff(&turns, build_summary_events(&text));
            assert!(handoff.len() <= HANDOFF_BYTES, "{count} of {unit:?} take {} bytes", handoff.len());
            assert!(handoff.contains("### Turn key.3"), "{count} of {unit:?}");
        }
    }
}

#[test]
fn pages_of_one_turn_have_all_of_its_text() {
    let turn = build_turn(1, "request", &"é😀".repeat(20_000));
    let (mut offset, mut count) = (Some(0), 0);
    while let Some(start) = offset {
        let part = format_turn_part(&turn, start);
        count += part.matches('😀').count();
        offset = part.split_once("`offset` set to ").map(|(_, rest)| rest.split('.').next().unwrap().parse().unwrap());
    }
    assert_eq!(count, 20_000);
    assert!(format_turn_part(&turn, usize::MAX).contains("This is the end of the turn."));
}

#[test]
fn segment_that_ends_with_a_run_has_its_late_output_and_no_later_turn() {
    let end = LogPosition { run: Some("key.1".into()), ..LogPosition::at_seq(&"key".into(), Seq(5)) };
    let (segment, previous) = Segment::from_jump(end, Some(build_record(2, 1, Event::Reset)));
    let includes_text = |seq, run| segment.includes_event(&build_record(seq, run, Event::Text { text: "a".into() }));

    assert_eq!((segment.after, previous), (Seq(2), None));
    assert_eq!([includes_text(5, 2), includes_text(6, 1), includes_text(6, 2)], [true, true, false]);
    for (session, seq) in [("key", 1), ("key", 6), ("other", 3)] {
        let position = LogPosition::at_seq(&session.into(), Seq(seq));
        assert_eq!(Segment::truncate_all(vec![segment.clone()], position), None);
    }
}
