//! The [`Platform`] implementation for the Discord simulator.

use serde_json::{Value, json};

use super::{
    BOT, DEVELOPERS, Discord, FaultKind, FaultRule, File, GENERAL, Id, Message, OWNER, Post, Route, STRANGER, SimState,
    TOKEN,
};
use crate::platform::transcriber::VOICE_MEDIA_TYPE;
use crate::platform::{
    self, ConversationId, Feature, MessageDraft, MessageId, ObservedMessage, Ping, Platform, TestUser,
};

impl Platform for Discord {
    fn name(&self) -> &'static str {
        "discord"
    }

    fn get_account_config(&self) -> Value {
        json!({ "token": TOKEN, "apiBase": self.api_base(), "allowFrom": [OWNER] })
    }

    fn get_unsupported_features(&self) -> &'static [Feature] {
        &[]
    }

    fn is_bot_online(&self) -> Option<bool> {
        Some(self.inspect(SimState::is_bot_online))
    }

    fn get_test_channel(&self) -> ConversationId {
        GENERAL.to_string()
    }

    fn open_direct_chat(&self, user: TestUser) -> ConversationId {
        self.open_dm(user_id(user)).to_string()
    }

    fn find_thread_for(&self, message: &str) -> Option<ConversationId> {
        self.inspect(|state| state.channel(parse_id(message)).map(|thread| thread.id.to_string()))
    }

    fn send(&self, from: TestUser, conversation: &str, draft: &MessageDraft) -> MessageId {
        if let Some(file) = draft.file.as_ref().filter(|file| file.media_type == VOICE_MEDIA_TYPE) {
            return self.send_voice_note(user_id(from), parse_id(conversation), &file.bytes).to_string();
        }
        let mentioned = draft.mentions_bot.then_some(BOT).or(draft.mentions_other_user.then_some(STRANGER));
        let text = mentioned.map(|user| format!("<@{user}> ")).unwrap_or_default() + &draft.text;
        let attach = |file: platform::File| File { name: file.name, content_type: file.media_type, bytes: file.bytes };
        let files = draft.file.clone().map(attach).into_iter().collect();
        self.post(
            user_id(from),
            parse_id(conversation),
            &Post { text, files, reply_to: draft.reply_to.as_deref().map(parse_id) },
        )
        .to_string()
    }

    fn edit(&self, _: &str, message: &str, text: &str) {
        self.edit_message(parse_id(message), text);
    }

    fn delete(&self, _: &str, message: &str) {
        self.delete_message(parse_id(message));
    }

    fn rename(&self, thread: &str, title: &str) {
        self.rename_thread(OWNER, parse_id(thread), title);
    }

    fn click_labeled_button(&self, user: TestUser, _: &str, message: &str, label: &str) {
        let button = self.inspect(|state| state.message(parse_id(message)).button(label).cloned());
        self.click(user_id(user), parse_id(message), &button.expect("the message has this button"));
    }

    fn run_command(&self, conversation: &str, command: &str) {
        self.run_slash_command(OWNER, parse_id(conversation), command, &[]);
    }

    fn read_bot_messages(&self, conversation: &str) -> Vec<ObservedMessage> {
        let is_visible = |message: &&Message| {
            let has_content = !message.revisions.is_empty() && !message.origin.is_system_message();
            message.channel == parse_id(conversation) && message.author == BOT && !message.deleted && has_content
        };
        self.inspect(|state| state.messages.values().filter(is_visible).map(to_observed_message).collect())
    }

    fn has_queued_reaction(&self, _: &str, message: &str) -> bool {
        self.inspect(|state| !state.message(parse_id(message)).reactions.is_empty())
    }

    fn get_title(&self, thread: &str) -> String {
        self.inspect(|state| state.channels[&parse_id(thread)].name.clone())
    }

    fn list_mention_syntax(&self) -> Vec<String> {
        vec![format!("<@{STRANGER}>"), format!("<@!{STRANGER}>"), format!("<@&{DEVELOPERS}>")]
    }

    fn list_violations(&self) -> Vec<String> {
        self.inspect(SimState::violations)
    }

    fn inject(&self, fault: platform::PlatformFault) {
        let inject_on_post = |fault| Discord::inject(self, FaultRule::on(Route::CreateMessage, fault));
        match fault {
            platform::PlatformFault::DropResponse => _ = inject_on_post(FaultKind::DropResponse),
            platform::PlatformFault::RateLimit(retry_after) => _ = inject_on_post(FaultKind::RateLimit(retry_after)),
            platform::PlatformFault::DropConnection => self.drop_sockets(),
            platform::PlatformFault::DiscardMissedEvents => self.invalidate_sessions(),
        }
    }

    fn has_pending_fault(&self) -> bool {
        self.inspect(|state| state.fault_rules.iter().any(|rule| rule.trigger_count == 0))
    }

    fn format_transcript(&self) -> String {
        self.inspect(SimState::to_string)
    }
}

fn parse_id(text: &str) -> Id {
    Id::parse(text).expect("the id is one of Discord's")
}

fn user_id(user: TestUser) -> Id {
    match user {
        TestUser::Owner => OWNER,
        TestUser::Unauthorized => STRANGER,
    }
}

fn to_observed_message(message: &Message) -> ObservedMessage {
    let is_mentioned = |user: &TestUser| message.mentions.users.contains(&user_id(*user));
    let group_mention = (message.mentions.everyone || !message.mentions.roles.is_empty()).then_some(Ping::Group);
    let file = |file: File| platform::File { name: file.name, media_type: file.content_type, bytes: file.bytes };
    ObservedMessage {
        id: message.id.to_string(),
        text: message.content.clone(),
        buttons: message.buttons.iter().filter(|button| !button.disabled).map(|button| button.label.clone()).collect(),
        files: message.files.iter().cloned().map(file).collect(),
        pings: [TestUser::Owner, TestUser::Unauthorized]
            .into_iter()
            .filter(is_mentioned)
            .map(Ping::User)
            .chain(group_mention)
            .collect(),
        has_link_preview: message.has_link_preview(),
    }
}
