//! Edits of a queued prompt that was built from several messages.

use threadbound_testkit::platform::Platform;
use threadbound_testkit::telegram::Post;

use super::{private_chat_id, start_harness};

#[test]
fn editing_fragments_of_a_queued_paste_keeps_the_other_fragments() {
    let harness = start_harness();
    harness.send_and_expect(&private_chat_id(), "do: say begun; gate middle", "begun");
    let fragments = ["a", "b", "c"].map(|letter| letter.repeat(3000));
    let ids = fragments
        .each_ref()
        .map(|fragment| harness.platform.send_post(&private_chat_id(), Post::text(fragment)).to_string());
    harness.send_and_expect(&private_chat_id(), "/acp queue", "aaa");

    harness.platform.edit(&private_chat_id(), &ids[2], "last");
    harness.platform.edit(&private_chat_id(), &ids[0], "first");
    harness.send_and_expect(&private_chat_id(), "/acp queue", "first");

    harness.agent.open_gate("middle");
    let prompt = harness.wait_until("the paste runs", || harness.agent.prompts().get(1).cloned());
    assert_eq!(prompt, format!("first\n{}\nlast", fragments[1]));
}
