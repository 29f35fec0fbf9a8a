//! User actions in Discord's client. An action that the client would not allow panics.

use serde_json::{Value, json};

use super::handle::Discord;
use super::model::commands;
use super::model::components::Button;
use super::model::error::ApiResult;
use super::model::fixture_ids::{FORUM, OWNER};
use super::model::id::Id;
use super::model::message::{File, Message, Origin, VOICE};
use super::model::modal::build_submission;
use super::simulation::interactions::Trigger;
use super::simulation::state::SimState;

/// A message with optional files and a reply reference.
#[derive(Clone, Debug, Default)]
pub struct Post {
    pub text: String,
    pub files: Vec<File>,
    pub reply_to: Option<Id>,
}

impl Discord {
    #[track_caller]
    pub fn send_message(&self, user: Id, channel: Id, text: &str) -> Id {
        self.post(user, channel, &Post { text: text.to_owned(), ..Post::default() })
    }

    #[track_caller]
    pub fn post(&self, user: Id, channel: Id, post: &Post) -> Id {
        let body = json!({ "content": post.text, "message_reference": { "message_id": post.reply_to } });
        self.apply_action(|state| state.post_message(user, channel, &body, &post.files))
    }

    #[track_caller]
    pub fn start_typing(&self, user: Id, channel: Id) {
        self.apply_action(|state| state.start_typing(user, channel));
    }

    #[track_caller]
    pub fn send_voice_note(&self, user: Id, channel: Id, audio: &[u8]) -> Id {
        let file = File { name: "voice-message.ogg".into(), content_type: "audio/ogg".into(), bytes: audio.to_vec() };
        self.apply_action(|state| state.post_message(user, channel, &json!({ "flags": VOICE }), &[file]))
    }

    #[track_caller]
    pub fn forward(&self, user: Id, channel: Id, original: &Post) -> Id {
        self.apply_action(|state| {
            let message = Message::empty(state.new_id(), channel, user, Origin::Forward);
            Ok(state.publish_message(
                message.with_revision(&json!({ "content": original.text }), &original.files, 0)?,
                &Value::Null,
            ))
        })
    }

    /// Sends a webhook message that differs from one by `user` only in its `webhook_id`.
    #[track_caller]
    pub fn send_webhook_message(&self, user: Id, channel: Id, text: &str) -> Id {
        self.apply_action(|state| {
            let message = Message::empty(state.new_id(), channel, user, Origin::Webhook);
            Ok(state.publish_message(message.with_revision(&json!({ "content": text }), &[], 0)?, &Value::Null))
        })
    }

    #[track_caller]
    pub fn edit_message(&self, message: Id, text: &str) {
        self.apply_action(|state| state.edit_message(message, &json!({ "content": text }), &[]));
    }

    #[track_caller]
    pub fn delete_message(&self, message: Id) {
        self.apply_action(|state| state.delete_message(message));
    }

    /// Returns the DM channel between `user` and the bot.
    #[track_caller]
    pub fn open_dm(&self, user: Id) -> Id {
        self.apply_action(|state| state.open_dm(Some(user)))
    }

    /// Creates an empty public thread.
    #[track_caller]
    pub fn start_thread(&self, user: Id, channel: Id, name: &str) -> Id {
        self.apply_action(|state| state.create_thread(user, channel, &json!({ "name": name, "type": 11 }), &[]))
    }

    #[track_caller]
    pub fn start_thread_on(&self, user: Id, message: Id, name: &str) -> Id {
        self.apply_action(|state| {
            state.create_thread_from_message(user, state.message(message).channel, message, &json!({ "name": name }))
        })
    }

    /// The post and its first message share the id returned.
    #[track_caller]
    pub fn start_forum_post(&self, user: Id, title: &str, text: &str) -> Id {
        self.apply_action(|state| {
            state.create_thread(user, FORUM, &json!({ "name": title, "message": { "content": text } }), &[])
        })
    }

    #[track_caller]
    pub fn rename_thread(&self, user: Id, thread: Id, name: &str) {
        self.apply_action(|state| state.edit_thread(user, thread, &json!({ "name": name })));
    }

    #[track_caller]
    pub fn archive_thread(&self, thread: Id) {
        self.apply_action(|state| state.edit_thread(OWNER, thread, &json!({ "archived": true })));
    }

    #[track_caller]
    pub fn delete_thread(&self, thread: Id) {
        self.apply_action(|state| state.delete_thread(thread));
    }

    /// Uses a registered command, such as `acp spawn`, and returns the interaction's id.
    #[track_caller]
    pub fn run_slash_command(&self, user: Id, channel: Id, command: &str, options: &[(&str, Value)]) -> Id {
        let data = self.command_data(command, options, None);
        self.apply_action(|state| state.create_interaction(user, channel, Trigger::Command, data))
    }

    /// Types into one option of a command, and returns the values that the bot suggests.
    #[track_caller]
    pub fn autocomplete(&self, user: Id, channel: Id, command: &str, option: &str, input: &str) -> Vec<String> {
        let data = self.command_data(command, &[(option, input.into())], Some(option));
        let id = self.apply_action(|state| state.create_interaction(user, channel, Trigger::Autocomplete, data));
        self.wait_until(|state| state.interaction(id).callback.map(|_| state.interaction(id).suggestions.clone()))
    }

    /// Returns the interaction's id. `button` may already have been removed from the message, as in a stale client.
    #[track_caller]
    pub fn click(&self, user: Id, message: Id, button: &Button) -> Id {
        assert!(!button.disabled && button.custom_id.is_some(), "{button:?} sends no interaction");
        let data = match &button.menu_entry {
            Some((_, value)) => json!({ "component_type": 3, "custom_id": button.custom_id, "values": [value] }),
            None => json!({ "component_type": 2, "custom_id": button.custom_id }),
        };
        self.apply_action(|state| {
            state.create_interaction(user, state.message(message).channel, Trigger::Click { message }, data)
        })
    }

    /// Submits `text` in the modal that the interaction `click` opened, and returns the new interaction's id.
    #[track_caller]
    pub fn submit_modal(&self, click: Id, text: &str) -> Id {
        let click = self.inspect(|state| state.interaction(click).clone());
        let (Some(modal), Trigger::Click { message }) = (&click.modal, click.trigger) else {
            panic!("no modal was opened by {click:?}")
        };
        let data = build_submission(modal, text);
        self.apply_action(|state| {
            state.create_interaction(click.user, click.channel, Trigger::Submission { message }, data)
        })
    }

    #[track_caller]
    fn command_data(&self, command: &str, options: &[(&str, Value)], focused: Option<&str>) -> Value {
        self.wait_until(|state| !state.commands().is_empty());
        self.inspect(|state| commands::build_interaction_data(state.commands(), command, options, focused))
            .expect("the command can be typed")
    }

    #[track_caller]
    fn apply_action<T>(&self, act: impl FnOnce(&mut SimState) -> ApiResult<T>) -> T {
        self.shared.update(act).expect("Discord allows this user action")
    }
}
