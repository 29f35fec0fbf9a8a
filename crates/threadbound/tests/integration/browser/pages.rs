//! The console's pages other than a session's.

use std::cell::{Cell, RefCell};

use rusqlite::Connection;
use serde_json::Value;
use threadbound_testkit::discord::{FaultKind, FaultRule, FaultRuleId, Route};
use threadbound_testkit::harness::DiscordHarness;

use crate::runner::scenarios;

scenarios! {
    "pages.mjs":
    health_reports_each_fault_with_its_cause,
    parked_messages_and_approvals_take_one_deliberate_action_each,
    a_review_of_any_turn_reaches_the_agent_as_one_prompt,
    sessions_are_found_renamed_and_reopened_and_notify,
    schedules_usage_worktrees_and_nodes_are_managed,
}

scenarios! {
    "accessibility.mjs":
    every_page_passes_axe_and_works_by_keyboard,
}

thread_local! {
    static SEND_FAULT: Cell<Option<FaultRuleId>> = const { Cell::new(None) };
    /// Kept between requests, so that a transaction can hold the store's lock.
    static STORE_CONNECTION: RefCell<Option<Connection>> = const { RefCell::new(None) };
}

pub(crate) fn handle_request(harness: &DiscordHarness, request: &[&str]) -> Value {
    match *request {
        ["fail sends", status] => {
            let rule = FaultRule::on(Route::CreateMessage, FaultKind::Fail(status.parse().unwrap()));
            SEND_FAULT.set(Some(harness.discord.inject(rule.repeat_until_released())));
        }
        ["restore sends"] => harness.discord.release(SEND_FAULT.take().expect("sends are failing")),
        ["sql", statements] => STORE_CONNECTION.with_borrow_mut(|connection| {
            let connection = connection.get_or_insert_with(|| Connection::open(harness.store_file()).unwrap());
            connection.execute_batch(statements).unwrap();
        }),
        _ => panic!("unknown harness request: {request:?}"),
    }
    Value::Null
}
