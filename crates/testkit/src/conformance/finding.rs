//! Listing, renaming and searching sessions.

use crate::harness::Harness;
use crate::platform::{Feature, Platform};

pub fn a_session_is_listed_renamed_and_found_by_its_words(harness: &Harness<impl Platform>) {
    let (channel, thread) = (harness.platform.get_test_channel(), harness.spawn_thread(""));
    harness.send_and_expect(&thread, "Fix the deadlock", "You said");
    let listing = harness.send_and_expect(&channel, "!acp sessions", "Fix the deadlock");
    assert!(listing.text.contains("thread"), "{listing:?}");

    if harness.supports(Feature::Titles) {
        harness.platform.rename(&thread, "Renamed on the platform");
    }
    harness.send_and_expect(&thread, "!acp rename Login timeout", "is now titled");
    if harness.supports(Feature::Titles) {
        harness.wait_until("the thread has the title", || harness.platform.get_title(&thread) == "Login timeout");
    }

    let result = harness.send_and_expect(&channel, "!acp search --DEADLOCKS \"login", "Login timeout");
    assert!(result.text.contains("Fix the deadlock"), "{result:?}");
    harness.send_and_expect(&channel, "!acp search deadlock OR livelock", "No session contains");
}
