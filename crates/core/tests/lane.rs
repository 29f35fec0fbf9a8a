//! A delivery queue tracks unconfirmed entries outside its window, and confirms them across any number of gateway
//! crashes.

use std::time::Duration;

use threadbound_core::chat::conversation::{Content, ConversationRef, Dedup, SendError};
use threadbound_core::delivery::{
    AckedRevision, DeliveryQueue, Merge, NextAction, OutboxEntry, OutboxUpdate, ParkedPost, PendingEntry,
    PlatformRequest, PlatformResponse, Priority, Source,
};
use threadbound_core::id::Seq;
use threadbound_core::time::Timestamp;

const START: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn build_entry(name: &str, posted: bool) -> PendingEntry {
    let conversation = ConversationRef { account: "discord".into(), conversation_id: "thread".into() };
    let entry = OutboxEntry::new(name.to_owned(), &conversation, Content::text(name));
    PendingEntry {
        entry,
        revision: 2,
        generation: 0,
        message: posted.then(|| name.into()),
        queued_at: START,
        acked: None,
        parked_post: None,
        posted_control: None,
    }
}

fn build_full_window() -> Vec<PendingEntry> {
    (0..DeliveryQueue::WINDOW).map(|number| build_entry(&format!("older {number}"), true)).collect()
}

fn looks_up_before_posting(queue: &mut DeliveryQueue, unconfirmed: &[PendingEntry]) -> bool {
    let is_posting = matches!(queue.next_action(unconfirmed, START), NextAction::Request(PlatformRequest::Post(_), _));
    !is_posting
        && matches!(
            queue.next_action(unconfirmed, START + Duration::from_secs(60)),
            NextAction::Request(PlatformRequest::Find { .. }, _)
        )
}

#[test]
fn an_inherited_post_outside_the_first_window_is_unconfirmed() {
    let mut queue = DeliveryQueue::new(Dedup::ByLookup, Duration::ZERO, true);

    queue.next_action(&build_full_window(), START);

    assert!(looks_up_before_posting(&mut queue, &[build_entry("approval", false)]));
}

#[test]
fn a_timed_out_post_stays_unconfirmed_outside_the_window() {
    let (mut queue, outbox) =
        (DeliveryQueue::new(Dedup::ByLookup, Duration::ZERO, false), [build_entry("approval", false)]);
    let NextAction::Request(post, sent) = queue.next_action(&outbox, START) else { panic!("nothing is posted") };
    queue.handle_response(&post, sent, Err(SendError::MaybeSent("timed out".into())), START, START);

    queue.next_action(&build_full_window(), START);

    assert!(looks_up_before_posting(&mut queue, &outbox));
}

#[test]
fn short_lived_gateways_confirm_an_inherited_edit_with_two_requests() {
    let (mut outbox, mut edits) = (vec![build_entry("answer", true)], Vec::new());

    for second in 0..=10 {
        let (mut queue, now) =
            (DeliveryQueue::new(Dedup::ByLookup, Duration::ZERO, true), START + Duration::from_secs(second));
        let NextAction::Request(edit, sent) = queue.next_action(&outbox, now) else { continue };
        edits.push(second);
        match queue.handle_response(
            &edit,
            sent,
            Ok(PlatformResponse::Edited { min_interval: Duration::ZERO }),
            now,
            now,
        ) {
            Some(OutboxUpdate::Acked(acked)) => outbox[0].acked = Some(acked),
            Some(OutboxUpdate::Confirmed) => outbox.clear(),
            other => panic!("{other:?}"),
        }
    }

    assert_eq!((edits, outbox), (vec![0, 10], vec![]));
}

#[test]
fn new_text_is_repeated_if_an_earlier_gateway_may_have_been_repeating_the_old() {
    let acked = Some(AckedRevision { revision: 2, repeat_at: START });
    let (old, new) = (
        [PendingEntry { acked, ..build_entry("answer", true) }],
        [PendingEntry { revision: 3, acked, ..build_entry("answer", true) }],
    );
    let (mut queue, now) = (DeliveryQueue::new(Dedup::ByLookup, Duration::ZERO, true), START + Duration::from_secs(1));
    queue.next_action(&old, now);

    let NextAction::Request(edit, sent) = queue.next_action(&new, now) else { panic!("nothing is edited") };
    let update =
        queue.handle_response(&edit, sent, Ok(PlatformResponse::Edited { min_interval: Duration::ZERO }), now, now);

    assert_eq!(
        update,
        Some(OutboxUpdate::Acked(AckedRevision { revision: 3, repeat_at: now + Duration::from_secs(10) }))
    );
}

const ALL_DEDUPS: [Dedup; 3] = [Dedup::ByKey { window: Duration::from_secs(60) }, Dedup::ByLookup, Dedup::Unavailable];

/// `message_count` unposted messages of one answer, followed by an approval.
fn build_backlog(message_count: usize) -> Vec<PendingEntry> {
    let build_message = |index| {
        let entry = build_entry(&format!("s.1/{index}"), false);
        let source = Some(Source { session: "s".into(), run: Some("s.1".into()), seq: Seq(1) });
        PendingEntry { entry: OutboxEntry { priority: Priority::Normal, source, ..entry.entry.clone() }, ..entry }
    };
    (0..message_count).map(build_message).chain([build_entry("approval", false)]).collect()
}

#[test]
fn a_control_entry_overtakes_a_backlog_but_not_an_ordinary_answer() {
    let (short, long, later) = (build_backlog(3), build_backlog(10), START + Duration::from_secs(5));
    for dedup in ALL_DEDUPS {
        let create_queue = || DeliveryQueue::new(dedup, Duration::ZERO, false);

        assert!(matches!(create_queue().next_action(&short, later), NextAction::Request(_, sent) if *sent == short[0]));
        assert!(matches!(create_queue().next_action(&long, START), NextAction::Request(_, sent) if *sent == long[0]));
        assert_eq!(create_queue().next_action(&long, later), NextAction::Commit(OutboxUpdate::Promoted, &long[10]));
    }
}

#[test]
fn an_unposted_approval_moves_below_a_short_answer_once() {
    let build_outbox = |message_count| {
        let mut outbox = build_backlog(message_count);
        let control = outbox.pop().unwrap();
        let content = Content { approval: Some("q1".into()), placement: Some(0), ..Content::text("approval") };
        let entry = OutboxEntry::new("status".into(), &control.entry.conversation, content);
        outbox.insert(0, PendingEntry { entry, ..control });
        outbox
    };
    let is_posted_first = |queue: &mut DeliveryQueue, outbox: &[PendingEntry]| matches!(queue.next_action(outbox, START), NextAction::Request(_, sent) if *sent == outbox[0]);
    let create_queue = |inherited| DeliveryQueue::new(ALL_DEDUPS[0], Duration::ZERO, inherited);
    let (mut queue, short) = (create_queue(false), build_outbox(1));

    assert_eq!(queue.next_action(&short, START), NextAction::Commit(OutboxUpdate::Postponed, &short[0]));

    assert!(is_posted_first(&mut queue, &short), "it is postponed again");
    assert!(is_posted_first(&mut create_queue(true), &short), "an unconfirmed post is postponed");
    assert!(is_posted_first(&mut create_queue(false), &build_outbox(4)), "it waits for a backlog");
}

#[test]
fn a_backlog_is_neither_reordered_nor_merged_while_its_first_post_is_unconfirmed() {
    let (outbox, later) = (build_backlog(30), START + Duration::from_secs(20));
    for dedup in ALL_DEDUPS {
        let mut timed_out = DeliveryQueue::new(dedup, Duration::ZERO, false);
        let post = PlatformRequest::PostPlaceholder(Content::default());
        timed_out.handle_response(&post, &outbox[0], Err(SendError::MaybeSent("timed out".into())), START, START);
        let mut inherited = DeliveryQueue::new(dedup, Duration::ZERO, true);
        assert!(!matches!(inherited.next_action(&outbox, START), NextAction::Commit(..)));

        for mut queue in [timed_out, inherited] {
            let NextAction::Request(request, sent) = queue.next_action(&outbox, later) else {
                panic!("{dedup:?}: no request is made")
            };
            assert_eq!(*sent, outbox[0]);
            queue.handle_response(&request, sent, Ok(PlatformResponse::Posted("1".into())), later, later);
            assert_eq!(queue.next_action(&outbox[1..], later), NextAction::Commit(OutboxUpdate::Promoted, &outbox[30]));
        }
    }
}

#[test]
fn a_long_backlog_is_merged_except_for_the_last_message_of_the_answer() {
    assert_eq!(Merge::plan(&build_backlog(19)), None);

    let Merge { entry, dropped_keys } = Merge::plan(&build_backlog(25)).unwrap();

    let keys: Vec<String> = (0..24).map(|index| format!("s.1/{index}")).collect();
    assert_eq!(entry.inline_file().unwrap().bytes, keys.concat().as_bytes());
    assert_eq!([entry.key].iter().chain(&dropped_keys).map(ToString::to_string).collect::<Vec<_>>(), keys);
}

#[test]
fn a_control_entry_overtakes_one_file_only_during_its_upload() {
    let (outbox, later) = (build_backlog(1), START + Duration::from_secs(1));
    let mut queue = DeliveryQueue::new(Dedup::ByLookup, Duration::ZERO, false);
    assert!(matches!(queue.next_action(&outbox, later), NextAction::Request(_, sent) if *sent == outbox[0]));

    queue.set_uploading(true);

    assert_eq!(queue.next_action(&outbox, later), NextAction::Commit(OutboxUpdate::Promoted, &outbox[1]));
}

/// Returns the queue's next request, and the update that `result` causes.
fn answer_request<'a>(
    queue: &mut DeliveryQueue,
    outbox: &'a [PendingEntry],
    seconds: u64,
    result: Result<PlatformResponse, SendError>,
) -> (PlatformRequest<'a>, Option<OutboxUpdate>) {
    let now = START + Duration::from_secs(seconds);
    let NextAction::Request(request, sent) = queue.next_action(outbox, now) else { panic!("no request is made") };
    let update = queue.handle_response(&request, sent, result, now, now);
    (request, update)
}

#[test]
fn a_rejected_retry_is_looked_up_and_is_parked_as_unconfirmed_only_if_that_fails() {
    let (outbox, rejection) = ([build_entry("answer", false)], || Err(SendError::Rejected("No permission.".into())));
    for is_lookup_rejected in [true, false] {
        let mut queue = DeliveryQueue::new(ALL_DEDUPS[0], Duration::ZERO, false);
        answer_request(&mut queue, &outbox, 0, Err(SendError::MaybeSent("timed out".into())));
        assert!(matches!(answer_request(&mut queue, &outbox, 1, rejection()), (PlatformRequest::Post(_), None)));
        if !is_lookup_rejected {
            let lookup = answer_request(&mut queue, &outbox, 10, Ok(PlatformResponse::Found(None)));
            assert_eq!(lookup, (PlatformRequest::Find { since: START }, None));
        }

        let (_, update) = answer_request(&mut queue, &outbox, 10, rejection());

        assert!(
            matches!(update, Some(OutboxUpdate::Parked { is_unconfirmed, .. }) if is_unconfirmed == is_lookup_rejected)
        );
    }
}

#[test]
fn a_parked_post_is_looked_up_before_it_is_repeated() {
    let parked_post = ParkedPost { previous_message: Some("1".into()), next_message: Some("3".into()) };
    let outbox = [PendingEntry { parked_post: Some(parked_post.clone()), ..build_entry("answer", false) }];
    for (found, expected) in [
        (Some("2".into()), OutboxUpdate::Created { message: "2".into(), current: false }),
        (None, OutboxUpdate::Repost),
    ] {
        let mut queue = DeliveryQueue::new(ALL_DEDUPS[0], Duration::ZERO, false);

        let actual = answer_request(&mut queue, &outbox, 0, Ok(PlatformResponse::Found(found)));

        assert_eq!(actual, (PlatformRequest::FindParked(&parked_post), Some(expected)));
    }
}
