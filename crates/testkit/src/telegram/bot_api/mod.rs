//! The Bot API's methods.

mod error;
mod messages;
mod topics;
mod updates;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub(super) use self::error::{ApiError, ApiResult};
use super::fixture_ids::{BOT, user_json};
use super::state::SimState;
use super::text::utf16_length;
use crate::platform::File;
use crate::telegram::call::Call;

const MAX_DOWNLOAD_BYTES: usize = 20 << 20;
const MAX_ALERT: usize = 200;
const GROUP_RATE_LIMIT: (usize, Duration) = (20, Duration::from_secs(60));
/// One a second, with some allowance for a burst.
const PRIVATE_RATE_LIMIT: (usize, Duration) = (20, Duration::from_secs(20));
const GLOBAL_RATE_LIMIT: (usize, Duration) = (30, Duration::from_secs(1));

type Method = fn(&mut SimState, &Call) -> ApiResult<Value>;

/// Each method with the parameters that are simulated.
const METHODS: &[(&str, &str, Method)] = &[
    ("getMe", "", SimState::get_me),
    ("getUpdates", "offset limit timeout allowed_updates", SimState::get_updates),
    ("getWebhookInfo", "", SimState::get_webhook_info),
    ("deleteWebhook", "", SimState::delete_webhook),
    ("setMyCommands", "commands", SimState::set_my_commands),
    ("getChat", "chat_id", SimState::get_chat),
    ("getChatMember", "chat_id user_id", SimState::get_chat_member),
    ("getFile", "file_id", SimState::get_file),
    ("answerCallbackQuery", "callback_query_id text show_alert", SimState::answer_callback_query),
    ("sendChatAction", "chat_id message_thread_id action", |state, call| {
        state.resolve_writable_chat(call).map(|_| true.into())
    }),
    (
        "sendMessage",
        "chat_id message_thread_id text entities link_preview_options reply_markup reply_parameters disable_notification",
        SimState::send_message,
    ),
    (
        "sendDocument",
        "chat_id message_thread_id document caption caption_entities reply_markup reply_parameters disable_notification",
        SimState::send_message,
    ),
    (
        "editMessageText",
        "chat_id message_id text entities rich_message link_preview_options reply_markup",
        SimState::edit_message,
    ),
    ("editMessageCaption", "chat_id message_id caption caption_entities reply_markup", SimState::edit_message),
    ("editMessageMedia", "chat_id message_id media reply_markup", SimState::edit_message),
    ("deleteMessage", "chat_id message_id", SimState::delete_message),
    ("setMessageReaction", "chat_id message_id reaction", SimState::set_reaction),
    ("createForumTopic", "chat_id name", SimState::create_forum_topic),
    ("deleteForumTopic", "chat_id message_thread_id", SimState::delete_forum_topic),
    ("editForumTopic", "chat_id message_thread_id name", SimState::edit_forum_topic),
];

impl SimState {
    pub(super) fn handle_call(&mut self, call: &Call) -> ApiResult<Value> {
        let Some((_, known_params, method)) = METHODS.iter().find(|(name, ..)| *name == call.method) else {
            return Err(ApiError::Malformed("method not found".into()));
        };
        let mut params = call.params.as_object().into_iter().flatten();
        if let Some((name, _)) = params
            .find(|(name, value)| value.is_null() || !known_params.split(' ').any(|known_param| known_param == *name))
        {
            return Err(ApiError::Malformed(format!("the parameter {name} is null or unknown")));
        }
        let retry_deadline = call.params["chat_id"].as_i64().and_then(|chat| self.retry_deadlines.get(&chat));
        match retry_deadline.and_then(|deadline| deadline.checked_duration_since(call.received_at)) {
            Some(remaining) => Err(ApiError::EarlyRetry(remaining)),
            None => method(self, call),
        }
    }

    pub(super) fn find_file(&self, id: &str) -> Option<&File> {
        let (chat, message) = id.split_once('_')?;
        Some(&self.chats.get(&chat.parse().ok()?)?.messages.get(&message.parse().ok()?)?.upload.as_ref()?.file)
    }

    fn resolve_readable_chat(&self, call: &Call) -> ApiResult<i64> {
        let chat = call.params["chat_id"].as_i64().filter(|chat| self.chats.contains_key(chat));
        chat.ok_or(ApiError::Denied("chat not found"))
    }

    fn resolve_writable_chat(&self, call: &Call) -> ApiResult<i64> {
        let chat = self.resolve_readable_chat(call)?;
        self.chats[&chat].upgraded_to.map_or(Ok(chat), |new| Err(ApiError::Upgraded(new)))
    }

    /// Counts a post or an edit against the limits. Whether Telegram counts the two together is not documented.
    fn check_rate_limit(&mut self, chat: i64) -> ApiResult<()> {
        let now = Instant::now();
        for (chat_filter, (max_count, window)) in
            [(Some(chat), if chat < 0 { GROUP_RATE_LIMIT } else { PRIVATE_RATE_LIMIT }), (None, GLOBAL_RATE_LIMIT)]
        {
            let mut newest_first = self
                .send_times
                .iter()
                .rev()
                .filter(|(target_chat, _)| chat_filter.is_none_or(|chat| chat == *target_chat));
            if let Some(retry_after) =
                newest_first.nth(max_count - 1).and_then(|(_, sent_at)| (*sent_at + window).checked_duration_since(now))
            {
                return Err(ApiError::RateLimited(retry_after));
            }
        }
        self.send_times.push((chat, now));
        Ok(())
    }

    fn get_me(&mut self, _: &Call) -> ApiResult<Value> {
        let mut me = user_json(BOT);
        (me["can_join_groups"], me["can_read_all_group_messages"]) = (true.into(), (!self.privacy_mode).into());
        let disabled_flags = "supports_inline_queries can_connect_to_business has_main_web_app has_topics_enabled \
            allows_users_to_create_topics can_manage_bots supports_join_request_queries";
        disabled_flags.split(' ').for_each(|flag| me[flag] = false.into());
        me["has_topics_enabled"] = self.has_private_topics.into();
        Ok(me)
    }

    fn get_webhook_info(&mut self, _: &Call) -> ApiResult<Value> {
        let url = self.webhook.as_deref().unwrap_or_default();
        Ok(json!({ "url": url, "has_custom_certificate": false, "pending_update_count": self.updates.len() }))
    }

    fn delete_webhook(&mut self, _: &Call) -> ApiResult<Value> {
        self.webhook = None;
        Ok(true.into())
    }

    fn set_my_commands(&mut self, call: &Call) -> ApiResult<Value> {
        let is_valid = |command: &Value| {
            let [name, description] =
                ["command", "description"].map(|field| command[field].as_str().unwrap_or_default());
            let is_plain = name.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '_'));
            is_plain && (1..=32).contains(&name.len()) && (1..=256).contains(&utf16_length(description))
        };
        let commands = call.params["commands"]
            .as_array()
            .filter(|commands| commands.len() <= 100 && commands.iter().all(is_valid));
        self.commands.clone_from(commands.ok_or_else(|| ApiError::Malformed("BOT_COMMAND_INVALID".into()))?);
        Ok(true.into())
    }

    fn get_chat(&mut self, call: &Call) -> ApiResult<Value> {
        let mut chat = self.chats[&self.resolve_readable_chat(call)?].to_json();
        let gifts = ["unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription", "gifts_from_channels"];
        (chat["accent_color_id"], chat["max_reaction_count"]) = (0.into(), 11.into());
        chat["accepted_gift_types"] = gifts.into_iter().map(|kind| (kind, false)).collect();
        Ok(chat)
    }

    fn get_chat_member(&mut self, call: &Call) -> ApiResult<Value> {
        let (chat, id) = (self.resolve_writable_chat(call)?, call.params["user_id"].as_i64().unwrap_or_default());
        if id != BOT || !self.chats[&chat].bot_is_admin {
            return Ok(json!({ "status": "member", "user": user_json(id) }));
        }
        let mut admin = json!({ "status": "administrator", "user": user_json(id), "can_manage_topics": true, "can_delete_messages": true });
        let disabled_flags = "can_be_edited is_anonymous can_manage_chat can_manage_video_chats \
            can_restrict_members can_promote_members can_change_info can_invite_users can_post_stories can_edit_stories \
            can_delete_stories can_send_welcome_messages";
        disabled_flags.split(' ').for_each(|right| admin[right] = false.into());
        Ok(admin)
    }

    fn get_file(&mut self, call: &Call) -> ApiResult<Value> {
        let id = call.params["file_id"].as_str().unwrap_or_default();
        match self.find_file(id).map(|file| file.bytes.len()) {
            None => Err(ApiError::Denied("invalid file_id")),
            Some(size) if size > MAX_DOWNLOAD_BYTES => Err(ApiError::Denied("file is too big")),
            Some(size) => Ok(
                json!({ "file_id": id, "file_unique_id": id, "file_size": size, "file_path": format!("files/{id}") }),
            ),
        }
    }

    fn answer_callback_query(&mut self, call: &Call) -> ApiResult<Value> {
        let text = call.params["text"].as_str().unwrap_or_default();
        if utf16_length(text) > MAX_ALERT {
            return Err(ApiError::Malformed("MESSAGE_TOO_LONG".into()));
        }
        let index = call.params["callback_query_id"].as_str().and_then(|id| id.parse::<usize>().ok());
        let query = index.and_then(|index| self.callback_queries.get_mut(index)).filter(|query| query.answer.is_none());
        let stale = ApiError::Denied("query is too old and response timeout expired or query ID is invalid");
        query.ok_or(stale)?.answer = Some(text.to_owned());
        Ok(true.into())
    }
}
