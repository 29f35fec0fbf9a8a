//! Ephemeral replies, through the adapter alone.

use std::sync::Arc;

use async_trait::async_trait;
use threadbound_gateway::channels::{self, Inbound, Inbox, StoreUnavailable};
use threadbound_gateway::core::chat::conversation::Health;
use threadbound_gateway::core::config::{Account, Secret};
use threadbound_testkit::platform::Platform;
use threadbound_testkit::slack::{APP_TOKEN, BOT_TOKEN, FaultKind, GENERAL, OWNER, Slack};
use threadbound_testkit::wait::wait_until;

/// Answers every interaction with this text.
struct ReplyingInbox(String);

#[async_trait]
impl Inbox for ReplyingInbox {
    fn deliver(&self, events: Vec<Inbound>) {
        for event in events {
            if let Inbound::Interaction { reply, .. } = event {
                reply.send(Some(self.0.clone())).unwrap();
            }
        }
    }

    fn report_health(&self, _: Health) {}

    async fn get_state(&self, _: &str) -> Result<Option<String>, StoreUnavailable> {
        Ok(None)
    }

    async fn set_state(&self, _: &str, _: String) -> Result<(), StoreUnavailable> {
        Ok(())
    }
}

#[test]
fn a_long_reply_arrives_whole_although_the_api_rejects_a_part() {
    let slack = Slack::start();
    let (token, app_token) = (Some(Secret::new(BOT_TOKEN)), Some(Secret::new(APP_TOKEN)));
    let account = Account { token, app_token, api_base: Some(slack.api_base()), ..Account::new("slack".into()) };
    let adapter = channels::adapter(&account).unwrap();
    let text: String = (0..7).map(|index| format!("{} part{index}\n\n", "word ".repeat(700))).collect();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    runtime.spawn(async move { adapter.listen(None, Arc::new(ReplyingInbox(text))).await });
    wait_until("the bot is online", || slack.is_bot_online() == Some(true));

    slack.lock_state().faults.push(("chat.postEphemeral", FaultKind::Reject("user_not_in_channel")));
    slack.lock_state().run_slash_command(OWNER, GENERAL, "help");

    wait_until("all parts are posted", || slack.read_bot_messages(GENERAL).len() == 7);
    let messages = slack.read_bot_messages(GENERAL);
    assert!(messages.iter().enumerate().all(|(index, message)| message.text.contains(&format!("part{index}"))));
}
