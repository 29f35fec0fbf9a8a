//! Who finds which sessions, in chat and from the command line.

use serde_json::Value;
use threadbound_testkit::discord::{COLLEAGUE, GENERAL, OWNER};

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};

#[test]
fn search_shows_a_session_to_its_owner_its_thread_and_the_operator_also_once_it_is_closed() {
    let harness = create_harness();
    let thread = harness.configure("channels.discord.admins", [OWNER]).start_with_session();
    let key = harness.get_session_key(thread);
    harness.send_and_expect(thread, "Why is *login* slow?", "You said");
    let search = |user, channel| {
        let interaction = harness.discord.run_slash_command(user, channel, "acp search", &[("text", "login".into())]);
        harness.wait_for_interaction_reply(interaction).content
    };

    assert_eq!(search(COLLEAGUE, GENERAL), "No session contains all of those words.");
    assert_contains_all(&search(COLLEAGUE, thread), &[r"**Why is \*login\* slow?**", &key, "owner"]);

    assert!(harness.run_cli(&["rename", &key, "Slow", "queries"]).status.success());
    assert!(harness.run_cli(&["close", &key]).status.success());
    harness.discord.archive_thread(thread);
    harness.kill_and_restart();

    assert_contains_all(&search(OWNER, GENERAL), &["**Slow queries**", "closed", &format!("/{thread})")]);
    let output: Value =
        serde_json::from_str(&harness.run_cli(&["search", "queries", "login", "--json"]).stdout).unwrap();
    assert_eq!((&output["total"], &output["results"][0]["session"]["key"]), (&1.into(), &key.into()), "{output}");
}
