//! Selects the threads to backfill after an outage.

use threadbound_gateway::channels::adapter;
use threadbound_gateway::core::config::{Account, Secret};
use threadbound_gateway::core::id::{ConversationId, Position};
use threadbound_testkit::platform::{MessageDraft, Platform, TestUser};
use threadbound_testkit::slack::{APP_TOKEN, BOT_TOKEN, GENERAL, Slack};

#[test]
fn channel_history_identifies_updated_and_deleted_threads() {
    let slack = Slack::start();
    let send_message = |conversation: &str| slack.send(TestUser::Owner, conversation, &MessageDraft::text("words"));
    let threads: Vec<ConversationId> = (0..40).map(|_| format!("{GENERAL}:{}", send_message(GENERAL)).into()).collect();
    let before_the_outage = send_message(threads[1].as_str());
    send_message(threads[0].as_str());
    slack.lock_state().delete_thread(threads[2].as_str());

    let account = Account {
        token: Some(Secret::new(BOT_TOKEN)),
        app_token: Some(Secret::new(APP_TOKEN)),
        api_base: Some(slack.api_base()),
        ..Account::new("slack".into())
    };
    let (bot, since) = (adapter(&account).unwrap(), Position(before_the_outage.replace('.', "").parse().unwrap()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let updated_threads = runtime.block_on(bot.filter_updated_threads(&GENERAL.into(), threads.clone(), since));
    assert_eq!(updated_threads, Ok(vec![threads[0].clone(), threads[2].clone()]));
    assert_eq!(slack.lock_state().count_calls("conversations.replies"), 0);
}
